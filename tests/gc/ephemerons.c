/* Entries of weak-keyed tables. */
#include "tests/gc/probes.h"

enum { LINKS = 1000 };

static void *volatile first_key;
static weft_gc_ephemeron *entries[LINKS];
static weft_gc_weak *last_value;

/* Each value is the next key, and points back at its own. The stride orders the table. */
static void make_chain(void *stride) {
    void *key = first_key = weft_gc_alloc(16);
    for (intptr_t link = 0; link < LINKS; link++) {
        void **value = weft_gc_alloc(16);
        *value = key;
        entries[link * (intptr_t)stride % LINKS] = weft_gc_ephemeron_new(key, value);
        key = value;
    }
    last_value = weft_gc_weak_new(key);
}

typedef struct tally {
    int whole, empty;
} tally;

static void count_entries(void *arg) {
    tally *counts = arg;
    for (int link = 0; link < LINKS; link++) {
        void *value = arg, *key = weft_gc_ephemeron_get(entries[link], &value);
        counts->whole += key && *(void **)value == key;
        counts->empty += !key && !value && !weft_gc_ephemeron_get(entries[link], NULL);
    }
}

static void assert_entries(int whole) {
    tally counts = {0};
    without_trace(count_entries, &counts);
    assert_int_equal(counts.whole, whole);
    assert_int_equal(counts.empty, LINKS - whole);
}

static void a_chain_in_any_order_lives_and_dies_with_its_first_key(void **state) {
    (void)state;
    const int strides[] = {1, LINKS - 1, 777};
    for (int index = 0; index < 3; index++) {
        without_trace(make_chain, as_pointer(strides[index]));
        weft_gc_collect_young();
        assert_true(survives_collection(last_value));
        assert_entries(LINKS);
        first_key = NULL;
        assert_false(survives_collection(last_value));
        assert_entries(0);
    }
}

static void a_dropped_entry_keeps_nothing(void **state) {
    (void)state;
    without_trace(make_chain, as_pointer(1));
    entries[LINKS - 1] = NULL;
    assert_false(survives_collection(last_value));
}

/* Each entry is found only as the value of the one before. */
static void make_nest(void *unused) {
    (void)unused;
    void *key = first_key = weft_gc_alloc(16), *value = weft_gc_alloc(16);
    last_value = weft_gc_weak_new(value);
    for (int link = 0; link < 100; link++) value = weft_gc_ephemeron_new(key, value);
    entries[0] = value;
}

static void entries_may_hold_entries(void **state) {
    (void)state;
    without_trace(make_nest, NULL);
    assert_true(survives_collection(last_value));
    first_key = NULL;
    assert_false(survives_collection(last_value));
}

static void make_static_key(void *unused) {
    (void)unused;
    void *value = weft_gc_alloc(16);
    last_value = weft_gc_weak_new(value);
    entries[0] = weft_gc_ephemeron_new(entries, value);
}

static void a_key_outside_the_heap_never_goes(void **state) {
    (void)state;
    without_trace(make_static_key, NULL);
    assert_true(survives_collection(last_value));
    assert_ptr_equal(weft_gc_ephemeron_get(entries[0], NULL), entries);
}

static void trace_two_values(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    void **slots = object;
    weft_gc_trace_ephemeron(tracer, slots, slots + 1);
    weft_gc_trace_ephemeron(tracer, slots, slots + 2);
}

static void **volatile key_and_values;

static void make_two_values(void *unused) {
    (void)unused;
    weft_gc_type type;
    weft_gc_type_options options = {.size = sizeof options, .trace = trace_two_values};
    if (weft_gc_type_new(&type, &options)) return;
    key_and_values = weft_gc_alloc_typed(type, 3 * sizeof(void *));
    first_key = key_and_values[0] = weft_gc_alloc(16);
    key_and_values[1] = weft_gc_alloc(16);
    last_value = weft_gc_weak_new(key_and_values[2] = weft_gc_alloc(16));
}

static void every_value_of_a_dead_key_is_zeroed(void **state) {
    (void)state;
    without_trace(make_two_values, NULL);
    assert_true(survives_collection(last_value));
    first_key = NULL;
    assert_false(survives_collection(last_value));
    for (int slot = 0; slot < 3; slot++) assert_null(key_and_values[slot]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_in_any_order_lives_and_dies_with_its_first_key),
        cmocka_unit_test(a_dropped_entry_keeps_nothing),
        cmocka_unit_test(entries_may_hold_entries),
        cmocka_unit_test(a_key_outside_the_heap_never_goes),
        cmocka_unit_test(every_value_of_a_dead_key_is_zeroed),
    };
    return run_at_each_thread_count(tests);
}
