/* What a host does by hand: freeing, links, and the size of the heap. */
#include "tests/gc/probes.h"

enum { MIB = 1 << 20 };

static void freed_memory_is_reused_as_new(void **state) {
    (void)state;
    static const size_t sizes[] = {1000, 100000};
    for (size_t index = 0; index < 4; index++) {
        size_t size = sizes[index / 2];
        void *object = memset(weft_gc_alloc(size), 1, size);
        if (index % 2) weft_gc_collect(); /* so that it is old */
        assert_ok(weft_gc_free(object));
        void **again = weft_gc_alloc(size);
        assert_true(is_zero(again, size));
        if (size < 16384) assert_ptr_equal(again, object);
        weft_gc_weak *weak = plant_with(&again[1], store_plainly);
        weft_gc_collect_young();
        assert_true(is_alive(weak));
        weft_gc_keep_alive(again);
    }
    assert_ok(weft_gc_free(NULL));
    assert_fails(weft_gc_free((char *)weft_gc_alloc(64) + 16), WEFT_EINVAL, "not the start");
}

static void free_some(void *unused) {
    (void)unused;
    void *objects[100];
    for (int index = 0; index < 100; index++) objects[index] = weft_gc_alloc(1000);
    for (int index = 0; index < 100; index++) weft_gc_free(objects[index]);
}

static void a_collection_takes_over_what_was_freed(void **state) {
    (void)state;
    free_some(NULL);
    clear_stack();
    weft_gc_collect();
    intptr_t *objects[300];
    for (int index = 0; index < 300; index++) *(objects[index] = weft_gc_alloc(1000)) = index;
    for (int index = 0; index < 300; index++) assert_int_equal(*objects[index], index);
}

static void an_object_with_a_barrier_is_left_to_the_collector(void **state) {
    (void)state;
    weft_gc_type type = new_type((weft_gc_type_options){.element = {1, 1}, .barrier = true}), found;
    void *object = weft_gc_alloc_typed(type, 1000);
    assert_int_equal(weft_gc_inspect(object, &found), weft_gc_size(object));
    assert_int_equal(found, type);
    assert_int_equal(weft_gc_inspect((char *)object + 16, NULL), 0);
    assert_ok(weft_gc_free(object));
    assert_ptr_not_equal(weft_gc_alloc_typed(type, 1000), object);
}

static void *target;
static uintptr_t hidden_holder;

static void link_from_an_object(void *unused) {
    (void)unused;
    void **holder = weft_gc_alloc_data(16);
    weft_gc_add_link(holder, target = weft_gc_alloc(16));
    hidden_holder = ~(uintptr_t)holder;
}

static void link_word(void *word) { weft_gc_add_link(word, *(void **)word = weft_gc_alloc(16)); }

static void a_link_ends_with_its_object_or_its_holder(void **state) {
    (void)state;
    void **word = malloc(sizeof *word);
    without_trace(link_word, word);
    weft_gc_collect_young();
    assert_null(*word);
    assert_fails(weft_gc_remove_link(word), WEFT_EINVAL, "no link");
    assert_fails(weft_gc_add_link(word, word), WEFT_EINVAL, "not a collected");
    assert_fails(weft_gc_add_link(NULL, weft_gc_alloc(16)), WEFT_EINVAL, "aligned word");
    free(word);

    without_trace(link_from_an_object, NULL);
    assert_ok(weft_gc_add_roots(&target, sizeof target));
    weft_gc_collect();
    assert_fails(weft_gc_remove_link((void **)~hidden_holder), WEFT_EINVAL, "no link");
}

static int64_t collections_in(size_t bytes) {
    weft_gc_collect();
    int64_t before = stat_of("gc.collections"), allocated = stat_of("gc.allocated_bytes");
    for (size_t made = 0; made < bytes; made += MIB / 4) weft_gc_alloc_data(MIB / 4);
    assert_int_equal(stat_of("gc.allocated_bytes") - allocated, bytes);
    return stat_of("gc.collections") - before;
}

static void the_heap_grows_as_it_is_told(void **state) {
    (void)state;
    assert_ok(weft_configure("gc_generations", "off"));
    void *kept = weft_gc_alloc_data(200 * MIB) /* which counts half */;
    assert_ok(weft_configure("heap_growth", "10"));
    assert_in_range(collections_in(100 * MIB), 8, 10);
    assert_ok(weft_configure("heap_growth", "60"));
    assert_int_equal(collections_in(100 * MIB), 1);
    assert_ok(weft_configure("heap_minimum", "310M"));
    assert_int_equal(collections_in(100 * MIB), 0);
    weft_gc_keep_alive(kept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(freed_memory_is_reused_as_new),
        cmocka_unit_test(a_collection_takes_over_what_was_freed),
        cmocka_unit_test(an_object_with_a_barrier_is_left_to_the_collector),
        cmocka_unit_test(a_link_ends_with_its_object_or_its_holder),
        cmocka_unit_test(the_heap_grows_as_it_is_told),
    };
    return weft_configure("static_roots", "none") || cmocka_run_group_tests(tests, NULL, NULL);
}
