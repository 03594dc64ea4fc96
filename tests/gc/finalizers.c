/* Finalizers and weak references. */
#include "tests/gc/garbage.h"

typedef struct cell {
    struct cell *other;
    long number;
} cell;

static atomic_long calls, sum;
static cell *volatile rescued; /* an atomic store may load the old pointer into a register */
static weft_gc_weak *weak;

static cell *new_cell(cell *other, long number) {
    cell *made = weft_gc_alloc(sizeof *made);
    *made = (cell){other, number};
    return made;
}

static void collect_and_finalize(void) {
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
}

static int reset(void **state) {
    (void)state;
    calls = sum = 0;
    return 0;
}

static void add_other(void *object, void *arg) {
    (void)arg;
    weft_gc_collect();
    weft_sleep(1000);
    sum += ((cell *)object)->other->number;
    calls += weft_gc_wait_finalizers() == WEFT_EBUSY;
}

static void make_cycle(void *unused) {
    (void)unused;
    cell *one = new_cell(NULL, 1), *two = one->other = new_cell(one, 2);
    weft_gc_finalize(one, add_other, NULL);
    weft_gc_finalize(two, add_other, NULL);
}

static void a_cycle_is_finalized_once_and_whole(void **state) {
    (void)state;
    without_trace(make_cycle, NULL);
    for (int round = 0; round < 2; round++) {
        collect_and_finalize();
        assert_int_equal(calls, 2);
        assert_int_equal(sum, 3);
    }
}

static void add_argument(void *object, void *arg) {
    (void)object;
    sum += ((cell *)arg)->number;
    calls++;
}

static void replace_and_remove(void *unused) {
    (void)unused;
    cell *replaced = new_cell(NULL, 0), *removed = new_cell(NULL, 0);
    weft_gc_finalize(replaced, add_argument, new_cell(NULL, 1));
    weft_gc_finalize(replaced, add_argument, new_cell(replaced, 10));
    weft_gc_finalize(removed, add_argument, new_cell(NULL, 100));
    weft_gc_finalize(removed, NULL, NULL);
}

static void the_last_registration_counts_and_its_argument_may_point_back(void **state) {
    (void)state;
    without_trace(replace_and_remove, NULL);
    collect_and_finalize();
    assert_int_equal(calls, 1);
    assert_int_equal(sum, 10);
}

/* Each cell is held only as the argument of the next one's finalizer. */
static void make_chain(void *unused) {
    (void)unused;
    cell *last = new_cell(NULL, 1);
    weak = weft_gc_weak_new(last);
    for (int index = 0; index < 1000; index++) {
        cell *next = new_cell(NULL, 1);
        weft_gc_finalize(next, add_argument, last);
        last = next;
    }
    rescued = last;
}

static void arguments_live_as_long_as_their_objects(void **state) {
    (void)state;
    without_trace(make_chain, NULL);
    assert_true(survives_collection(weak));
    assert_ok(weft_gc_wait_finalizers());
    assert_int_equal(calls, 0);
    rescued = NULL;
    collect_and_finalize();
    assert_int_equal(sum, 1000);
}

static void rescue(void *object, void *arg) {
    (void)arg;
    calls += weft_gc_weak_get(weak) == NULL;
    rescued = object;
}

static void make_rescuer(void *unused) {
    (void)unused;
    cell *object = new_cell(new_cell(NULL, 7), 0);
    weak = weft_gc_weak_new(object);
    weft_gc_finalize(object, rescue, NULL);
}

static void a_weak_reference_is_cleared_first_and_stays_so(void **state) {
    (void)state;
    without_trace(make_rescuer, NULL);
    collect_and_finalize();
    collect_and_finalize();
    assert_int_equal(calls, 1);
    assert_null(weft_gc_weak_get(weak));
    assert_int_equal(rescued->other->number, 7);
}

static void close_other(void *object, void *arg) {
    (void)arg;
    calls++;
    weft_gc_finalize(((cell *)object)->other, NULL, NULL);
}

static void make_pair_that_closes_each_other(void *unused) {
    (void)unused;
    cell *one = new_cell(NULL, 1), *two = one->other = new_cell(one, 2);
    weft_gc_finalize(one, close_other, NULL);
    weft_gc_finalize(two, close_other, NULL);
}

static void a_due_finalizer_can_still_be_removed(void **state) {
    (void)state;
    without_trace(make_pair_that_closes_each_other, NULL);
    collect_and_finalize();
    assert_int_equal(calls, 1);
}

static void count_call(void *object, void *arg) {
    (void)object, (void)arg;
    calls++;
}

static void finalized_garbage_does_not_exhaust_the_heap(void **state) {
    (void)state;
    assert_ok(weft_configure("heap_limit", "4M"));
    for (int round = 0; round < 200; round++) {
        void *object = weft_gc_alloc_data(200000);
        assert_non_null(object);
        assert_ok(weft_gc_finalize(object, count_call, NULL));
    }
    assert_ok(weft_configure("heap_limit", "auto"));
    assert_in_range(calls, 170, 200);
}

static void count_slowly(void *object, void *arg) {
    for (uint64_t end = weft_now() + 200000; weft_now() < end;) continue;
    count_call(object, arg);
}

static void allocation_does_not_outrun_slow_finalizers(void **state) {
    (void)state;
    enum { OBJECTS = 3000, SIZE = 128 << 10 };
    long backlog = 0;
    for (long made = 1; made <= OBJECTS; made++) {
        assert_ok(weft_gc_finalize(weft_gc_alloc_data(SIZE), count_slowly, NULL));
        if (made - calls > backlog) backlog = made - calls;
    }
    collect_and_finalize();
    assert_in_range(backlog, 1, OBJECTS / 2);
}

static weft_mutex wanted;

static void take_lock(void *object, void *arg) {
    weft_mutex_lock(&wanted);
    weft_mutex_unlock(&wanted);
    count_call(object, arg);
}

/* How long an allocation that collects took, apart from the pause. */
static int64_t delay_of_a_collection(void) {
    for (;;) {
        int64_t collections = stat_of("gc.collections"), paused = stat_of("gc.pause_ns");
        uint64_t start = weft_now();
        assert_non_null(weft_gc_alloc_data(1 << 20));
        if (stat_of("gc.collections") != collections)
            return (int64_t)(weft_now() - start) - (stat_of("gc.pause_ns") - paused);
    }
}

/* The backlog has stopped growing. A slow machine only makes this take longer. */
static void a_stuck_finalizer_does_not_delay_allocation_for_ever(void **state) {
    (void)state;
    enum { ROUNDS = 14, OBJECTS = 10 };
    weft_mutex_lock(&wanted);
    for (int made = 1; made <= ROUNDS * OBJECTS; made++) {
        assert_ok(weft_gc_finalize(new_cell(NULL, 0), take_lock, NULL));
        if (made % OBJECTS == 0) weft_gc_collect();
    }
    while (delay_of_a_collection() > 100 * (int64_t)MILLISECOND) continue;
    assert_ok(weft_mutex_unlock(&wanted));
    collect_and_finalize();
    assert_true(calls > 0);
}

static void only_the_start_of_an_object_takes_a_finalizer(void **state) {
    (void)state;
    assert_fails(weft_gc_finalize(&sum, rescue, NULL), WEFT_EINVAL, "not a collected object");
    assert_fails(weft_gc_finalize(NULL, rescue, NULL), WEFT_EINVAL, "not a collected object");
    assert_fails(weft_gc_finalize(&new_cell(NULL, 0)->number, rescue, NULL), WEFT_EINVAL, "start");
    assert_true(survives_collection(weft_gc_weak_new(&sum)));
    assert_null(weft_gc_weak_get(weft_gc_weak_new(NULL)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_cycle_is_finalized_once_and_whole, reset),
        cmocka_unit_test_setup(the_last_registration_counts_and_its_argument_may_point_back, reset),
        cmocka_unit_test_setup(arguments_live_as_long_as_their_objects, reset),
        cmocka_unit_test_setup(a_weak_reference_is_cleared_first_and_stays_so, reset),
        cmocka_unit_test_setup(a_due_finalizer_can_still_be_removed, reset),
        cmocka_unit_test_setup(finalized_garbage_does_not_exhaust_the_heap, reset),
        cmocka_unit_test_setup(allocation_does_not_outrun_slow_finalizers, reset),
        cmocka_unit_test_setup(a_stuck_finalizer_does_not_delay_allocation_for_ever, reset),
        cmocka_unit_test(only_the_start_of_an_object_takes_a_finalizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
