/* The host's object model, the ways to allocate, and handles. */
#include "tests/gc/probes.h"

static void a_bitmap_names_the_strong_and_the_weak_words(void **state) {
    (void)state;
    weft_gc_type type = new_type((weft_gc_type_options){
        .name = "table", .head = {3, .pointers = 4, .weak = 1}, .element = {5, 9, 2}});
    /* A small object and a large one, whose elements straddle the pieces that it is marked in. */
    for (size_t elements = 2; elements < 100000; elements *= 100) {
        enum { WORDS = 8 };
        const bool strong[WORDS] = {0, 0, 1, 1, 0, 0, 1, 0}, weak[WORDS] = {1, 0, 0, 0, 1, 0, 0, 0};
        void **object = weft_gc_alloc_typed(type, (3 + 5 * elements) * sizeof *object);
        size_t last = 5 * (elements - 1);
        weft_gc_weak *probes[WORDS];
        for (size_t word = 0; word < WORDS; word++)
            probes[word] = plant(&object[word < 3 ? word : last + word]);
        for (size_t word = 0; word < WORDS; word++) {
            assert_int_equal(survives_collection(probes[word]), strong[word]);
            assert_int_equal(is_zero(&object[word < 3 ? word : last + word], 8), weak[word]);
        }
    }
}

static void a_head_may_have_64_words_and_no_elements(void **state) {
    (void)state;
    weft_gc_type type =
        new_type((weft_gc_type_options){.name = "wide", .head = {64, UINT64_C(1) << 63}});
    void **object = weft_gc_alloc_typed(type, 128 * sizeof *object);
    assert_true(survives_collection(plant(&object[63])));
    assert_false(survives_collection(plant(&object[62])));
    assert_false(survives_collection(plant(&object[127])));
    weft_gc_keep_alive(object);
}

enum { STRONG, RANGE, WEAK, KEY, VALUE, IGNORED, FIELDS };
static atomic_size_t traced_size;

static void trace_fields(weft_gc_tracer *tracer, void *object, size_t size) {
    void **fields = object;
    traced_size = size;
    weft_gc_trace(tracer, fields[STRONG]);
    weft_gc_trace(tracer, &traced_size);
    weft_gc_trace_range(tracer, &fields[RANGE], sizeof *fields);
    weft_gc_trace_range(tracer, NULL, 0);
    weft_gc_trace_weak(tracer, &fields[WEAK]);
    weft_gc_trace_ephemeron(tracer, &fields[KEY], &fields[VALUE]);
}

static void share_strong(void *object) {
    void **fields = object;
    fields[WEAK] = fields[KEY] = fields[STRONG];
}

static void a_trace_function_decides_what_each_field_is(void **state) {
    (void)state;
    weft_gc_type type = new_type((weft_gc_type_options){.name = "fields", .trace = trace_fields});
    void **fields = weft_gc_alloc_typed(type, FIELDS * sizeof *fields);
    weft_gc_weak *probes[FIELDS];
    for (int field = 0; field < FIELDS; field++) probes[field] = plant(&fields[field]);
    for (int field = 0; field < FIELDS; field++)
        assert_int_equal(survives_collection(probes[field]), field < WEAK);
    assert_true(is_zero(&fields[WEAK], 3 * sizeof *fields));
    assert_int_equal(traced_size, weft_gc_size(fields));

    without_trace(share_strong, fields);
    assert_true(survives_collection(plant(&fields[VALUE])));
    assert_memory_equal(&fields[WEAK], &fields[STRONG], sizeof *fields);
    assert_memory_equal(&fields[KEY], &fields[STRONG], sizeof *fields);
}

static void bad_types_are_refused(void **state) {
    (void)state;
    const size_t size = sizeof(weft_gc_type_options);
    const weft_gc_type_options bad[] = {
        {0, "no size"},
        {size, "long head", .head = {65}},
        {size, "long element", .element = {65}},
        {size, "pointer past the end", .head = {2, 4}},
        {size, "weak past the end", .element = {2, 0, 4}},
        {size, "strong and weak", .head = {2, 1, 1}},
        {size, "bitmap and function", .head = {2, 1}, .trace = trace_fields},
    };
    weft_gc_type type;
    for (size_t index = 0; index < sizeof bad / sizeof *bad; index++)
        if (weft_gc_type_new(&type, &bad[index]) != WEFT_EINVAL) fail_msg("%s", bad[index].name);
    const weft_gc_type unknown[] = {WEFT_GC_MAX_TYPES - 1, WEFT_GC_MAX_TYPES, UINT32_MAX};
    for (int index = 0; index < 3; index++) {
        assert_null(weft_gc_new(weft_self(), unknown[index], 16));
        assert_non_null(strstr(weft_last_error(), "type"));
    }
}

static void *allocate_inline_and_move(void *type) {
    enum { LARGEST = WEFT_GC_LARGEST_INLINE + 40 };
    weft_task *self = weft_self();
    unsigned char *objects[LARGEST];
    for (size_t size = 0; size < LARGEST; size++) {
        objects[size] = weft_gc_new(self, (uintptr_t)type, size);
        if (!objects[size] || !is_zero(objects[size], size)) return "not zero";
        memset(objects[size], (unsigned char)size, size);
        if (size % 4 == 0) weft_yield();
        if (size % 100 == 0) weft_gc_collect_young();
    }
    for (size_t size = 1; size < LARGEST; size++) {
        if (weft_gc_size(objects[size]) < size) return "too small";
        for (size_t index = 0; index < size; index++)
            if (objects[size][index] != (unsigned char)size) return "overwritten";
    }
    return "";
}

static void inline_allocation_follows_a_task_between_threads(void **state) {
    (void)state;
    enum { TASKS = 8 };
    weft_gc_type type = new_type((weft_gc_type_options){.name = "bytes", .head = {1, 1}});
    weft_task *tasks[TASKS];
    for (int index = 0; index < TASKS; index++)
        assert_ok(weft_spawn(&tasks[index], allocate_inline_and_move, as_pointer(type)));
    for (int index = 0; index < TASKS; index++) {
        void *complaint;
        assert_ok(weft_wait(tasks[index], &complaint));
        assert_string_equal(complaint, "");
    }
}

static void alignment_is_a_power_of_two_up_to_32_kib(void **state) {
    (void)state;
    for (size_t alignment = 1; alignment <= 32 << 10; alignment *= 2)
        for (size_t size = 0; size < 100000; size = size * 3 + 1)
            for (int copy = 0; copy < 3; copy++) {
                char *object = weft_gc_alloc_aligned(WEFT_GC_CONSERVATIVE, size, alignment);
                assert_true(object && is_zero(object, size));
                assert_int_equal((uintptr_t)object % alignment, 0);
                assert_ptr_equal(weft_gc_base(object), object);
                assert_true(weft_gc_size(object) >= size);
            }
    const size_t bad[] = {0, 48, 64 << 10};
    for (int index = 0; index < 3; index++) {
        assert_null(weft_gc_alloc_aligned(WEFT_GC_DATA, 16, bad[index]));
        assert_non_null(strstr(weft_last_error(), "align"));
    }
    assert_null(weft_gc_alloc_aligned(WEFT_GC_DATA, SIZE_MAX - 8, 4096));
    assert_null(weft_gc_new(weft_self(), WEFT_GC_DATA, SIZE_MAX));
}

static void any_byte_leads_to_the_base_and_size(void **state) {
    (void)state;
    for (size_t size = 1; size < 300000; size += 1 + size / 3) {
        char *object = weft_gc_alloc_data(size);
        size_t usable = weft_gc_size(object);
        assert_in_range(usable, size, 2 * size + 16);
        assert_ptr_equal(weft_gc_base(object + usable - 1), object);
        assert_int_equal(weft_gc_size(object + usable / 2), usable);
    }
    assert_true(!weft_gc_base(NULL) && !weft_gc_base(&state) && !weft_gc_base(&traced_size));
    assert_true(!weft_gc_size(NULL) && !weft_gc_size(&state));
}

static void realloc_keeps_contents_and_type(void **state) {
    (void)state;
    weft_gc_type type = new_type((weft_gc_type_options){.name = "pairs", .element = {2, 1}});
    void **object = weft_gc_alloc_typed(type, 16);
    weft_gc_weak *first = plant(&object[0]);
    for (size_t words = 2; words < 100000; words *= 4) {
        assert_ptr_equal(weft_gc_realloc(object, weft_gc_size(object)), object);
        assert_ptr_equal(weft_gc_realloc(object, words * 8), object);
        assert_null(weft_gc_realloc(object, SIZE_MAX));
        object = weft_gc_realloc(object, 4 * words * 8);
        assert_true(object && is_zero(object + words, 3 * words * 8));
        assert_true(survives_collection(plant(&object[4 * words - 2])));
        assert_false(survives_collection(plant(&object[4 * words - 1])));
        assert_true(is_alive(first));
    }
    weft_gc_keep_alive(object);
    void **fresh = weft_gc_realloc(NULL, 32);
    assert_true(is_zero(fresh, 32) && survives_collection(plant(&fresh[3])));
    assert_null(weft_gc_realloc(&fresh[2], 64));
    assert_null(weft_gc_realloc(&state, 64));
    assert_non_null(strstr(weft_last_error(), "not a collected object"));
    weft_gc_keep_alive(fresh);
}

static void *give_back(void *arg) { return arg; }

/* A host's `copy` would do this to any object. Two coroutines would then have one stack. */
static void a_host_cannot_copy_resize_or_free_an_opaque_object(void **state) {
    void *objects[] = {weft_coroutine_new(give_back, state), weft_gc_ephemeron_new(state, state),
                       weft_gc_weak_new(state)};
    const char *names[] = {"coroutine", "ephemeron", "weak reference"};
    for (int index = 0; index < 3; index++) {
        weft_gc_type type;
        size_t size = weft_gc_inspect(objects[index], &type);
        assert_int_equal(type, WEFT_GC_OPAQUE);
        assert_null(weft_gc_new(weft_self(), type, size));
        assert_non_null(strstr(weft_last_error(), "opaque"));
        assert_null(weft_gc_alloc_aligned(type, size, 64));
        assert_null(weft_gc_realloc(objects[index], 8));
        assert_non_null(strstr(weft_last_error(), "cannot be resized"));
        assert_fails(weft_gc_free(objects[index]), WEFT_EINVAL, names[index]);
    }
    assert_ptr_equal(weft_gc_weak_get(objects[2]), state);
    void *value = NULL;
    assert_ok(weft_coroutine_resume(objects[0], &value));
    assert_ptr_equal(value, state);
    assert_ptr_equal(weft_gc_ephemeron_get(objects[1], &value), state);
    assert_ptr_equal(value, state);
}

static atomic_int refusals;
static void retain(void *weak) { refusals += weft_gc_retain(weft_gc_weak_get(weak)) != 0; }
static void release(void *weak) { refusals += weft_gc_release(weft_gc_weak_get(weak)) != 0; }

static void handles_are_counted(void **state) {
    (void)state;
    weft_gc_weak *weak = plant(NULL);
    without_trace(retain, weak);
    without_trace(retain, weak);
    for (int count = 2; count > 0; count--) {
        weft_gc_collect_young();
        assert_true(survives_collection(weak));
        without_trace(release, weak);
    }
    assert_false(survives_collection(weak));
    assert_int_equal(refusals, 0);
    assert_fails(weft_gc_release(weft_gc_alloc(16)), WEFT_EINVAL, "retained");
    assert_fails(weft_gc_retain(&state), WEFT_EINVAL, "not a collected object");
}

static void counted_malloc_counts_and_is_no_root(void **state) {
    (void)state;
    int64_t before = stat_of("gc.outside_bytes");
    void **memory = weft_realloc(NULL, 1000);
    assert_in_range(stat_of("gc.outside_bytes") - before, 1000, 2000);
    assert_false(survives_collection(plant_with(memory, store_plainly)));
    memory[1] = &before;
    int64_t collections = stat_of("gc.collections");
    memory = weft_realloc(memory, 64 << 20);
    assert_ptr_equal(memory[1], &before);
    assert_in_range(stat_of("gc.outside_bytes") - before, 64 << 20, 96 << 20);
    weft_free(weft_malloc(100));
    weft_free(memory);
    weft_free(NULL);
    assert_int_equal(stat_of("gc.outside_bytes"), before);
    assert_int_equal(stat_of("gc.collections"), collections);
}

static void a_little_of_many_types_is_not_much(void **state) {
    (void)state;
    enum { TYPES = 100, ROUNDS = 50 };
    weft_gc_type types[TYPES];
    for (int index = 0; index < TYPES; index++)
        types[index] = new_type((weft_gc_type_options){.head = {1, 1}, .barrier = true});
    weft_gc_collect();
    int64_t before = stat_of("gc.collections");
    for (int round = 0; round < ROUNDS; round++)
        for (int index = 0; index < TYPES; index++)
            for (size_t size = 16; size <= 64; size += 16)
                assert_non_null(weft_gc_alloc_typed(types[index], size));
    assert_int_equal(stat_of("gc.collections"), before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bitmap_names_the_strong_and_the_weak_words),
        cmocka_unit_test(a_head_may_have_64_words_and_no_elements),
        cmocka_unit_test(a_trace_function_decides_what_each_field_is),
        cmocka_unit_test(bad_types_are_refused),
        cmocka_unit_test(inline_allocation_follows_a_task_between_threads),
        cmocka_unit_test(alignment_is_a_power_of_two_up_to_32_kib),
        cmocka_unit_test(any_byte_leads_to_the_base_and_size),
        cmocka_unit_test(realloc_keeps_contents_and_type),
        cmocka_unit_test(a_host_cannot_copy_resize_or_free_an_opaque_object),
        cmocka_unit_test(handles_are_counted),
        cmocka_unit_test(counted_malloc_counts_and_is_no_root),
        cmocka_unit_test(a_little_of_many_types_is_not_much),
    };
    return weft_configure("threads", "4") || cmocka_run_group_tests(tests, NULL, NULL);
}
