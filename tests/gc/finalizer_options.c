/* Ordered finalizers, and queues that the host runs. */
#include "tests/gc/probes.h"

enum { LENGTH = 4 };

typedef struct cell {
    struct cell *next;
    char letter;
} cell;

typedef enum shape { CHAIN, RING, LOOPS } shape;

static weft_gc_finalize_options options;
static char ran[4 * LENGTH]; /* the letters of the cells, as they are finalized */
static pthread_t finalized_on;
static atomic_int notices;
static weft_gc_weak *watcher;

static int reset(void **state) {
    (void)state;
    options = (weft_gc_finalize_options){sizeof options};
    memset(ran, 0, sizeof ran);
    notices = 0;
    return 0;
}

static void note(void *object, void *arg) {
    (void)arg;
    ran[strlen(ran)] = ((cell *)object)->letter;
    finalized_on = pthread_self();
}

/* Cells from 'a' on, each with a finalizer. Those of a chain or ring are linked through others. */
static void make_cells(void *wanted) {
    cell *cells[LENGTH];
    for (int index = 0; index < LENGTH; index++) cells[index] = weft_gc_alloc(sizeof(cell));
    for (int index = 0; index < LENGTH; index++) {
        cell *between = weft_gc_alloc(sizeof *between);
        if (index + 1 < LENGTH || (intptr_t)wanted == RING)
            between->next = cells[(index + 1) % LENGTH];
        *cells[index] = (cell){(intptr_t)wanted == LOOPS ? cells[index] : between, "abcd"[index]};
        weft_gc_finalize_with(cells[index], note, NULL, &options);
    }
}

static void collect_and_finalize(void) {
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
}

static void an_ordered_chain_goes_one_link_at_a_time(void **state) {
    (void)state;
    options.ordered = true;
    without_trace(make_cells, as_pointer(CHAIN));
    for (size_t round = 1; round <= LENGTH; round++) {
        collect_and_finalize();
        assert_int_equal(strlen(ran), round);
    }
    assert_string_equal(ran, "abcd");
}

static void an_ordered_cycle_stays_unless_it_is_one_object(void **state) {
    (void)state;
    options.ordered = true;
    without_trace(make_cells, as_pointer(RING));
    for (int round = 0; round < 3; round++) collect_and_finalize();
    assert_string_equal(ran, "");
    without_trace(make_cells, as_pointer(LOOPS));
    collect_and_finalize();
    assert_int_equal(strlen(ran), LENGTH);
}

static void notify(void *count) { ++*(atomic_int *)count; }

static void a_queue_runs_only_when_and_where_the_host_says(void **state) {
    (void)state;
    assert_ok(weft_gc_queue_new(&options.queue, notify, &notices));
    assert_int_equal(weft_gc_queue_run(options.queue), 0);
    without_trace(make_cells, as_pointer(RING));
    for (int round = 0; round < 2; round++) {
        collect_and_finalize();
        assert_int_equal(notices, 1);
        for (int count = 0; count < 5000; count++) weft_gc_alloc(sizeof(cell));
    }
    assert_string_equal(ran, "");
    assert_int_equal(weft_gc_queue_run(options.queue), LENGTH);
    assert_int_equal(strspn("abcd", ran), LENGTH);
    assert_true(pthread_equal(finalized_on, pthread_self()));
    assert_int_equal(weft_gc_queue_run(options.queue), 0);
    weft_gc_queue_free(options.queue);
}

static void make_queue_with_closure(void *unused) {
    (void)unused;
    atomic_int *count = weft_gc_alloc(sizeof *count);
    watcher = weft_gc_weak_new(count);
    weft_gc_queue_new(&options.queue, notify, count);
}

static void a_queue_keeps_its_argument_until_it_is_freed(void **state) {
    (void)state;
    without_trace(make_queue_with_closure, NULL);
    assert_true(survives_collection(watcher));
    weft_gc_queue_free(options.queue);
    assert_false(survives_collection(watcher));
}

static void trace_as_range(weft_gc_tracer *tracer, void *object, size_t size) {
    weft_gc_trace_range(tracer, object, size);
}

static void make_traced_loop(void *type) {
    cell *only = weft_gc_alloc_typed(*(weft_gc_type *)type, sizeof *only);
    *only = (cell){only, 'a'};
    weft_gc_finalize_with(only, note, NULL, &options);
}

static void an_ordered_object_may_point_at_itself_through_a_range(void **state) {
    (void)state;
    weft_gc_type type;
    assert_ok(weft_gc_type_new(
        &type, &(weft_gc_type_options){sizeof(weft_gc_type_options), .trace = trace_as_range}));
    options.ordered = true;
    without_trace(make_traced_loop, &type);
    collect_and_finalize();
    assert_string_equal(ran, "a");
}

static void run_queue(void *queue) { weft_gc_queue_run(queue); }

static void order_waits_for_the_queue(void **state) {
    (void)state;
    options.ordered = true;
    assert_ok(weft_gc_queue_new(&options.queue, NULL, NULL));
    without_trace(make_cells, as_pointer(CHAIN));
    for (size_t round = 1; round <= LENGTH; round++) {
        collect_and_finalize();
        collect_and_finalize();
        without_trace(run_queue, options.queue);
        assert_int_equal(strlen(ran), round);
    }
    assert_string_equal(ran, "abcd");
    weft_gc_queue_free(options.queue);
}

static void freeing_a_queue_drops_its_finalizers_due_or_not(void **state) {
    (void)state;
    assert_ok(weft_gc_queue_new(&options.queue, notify, &notices));
    without_trace(make_cells, as_pointer(CHAIN));
    collect_and_finalize();
    without_trace(make_cells, as_pointer(CHAIN));
    weft_gc_queue_free(options.queue);
    collect_and_finalize();
    assert_string_equal(ran, "");
    assert_int_equal(notices, 1);
}

static cell *volatile copy;

static void finalize_and_grow(void *unused) {
    (void)unused;
    cell *original = weft_gc_alloc(sizeof *original);
    original->letter = 'o';
    weft_gc_finalize_with(original, note, NULL, NULL);
    copy = weft_gc_realloc(original, 1000);
    copy->letter = 'c';
    watcher = weft_gc_weak_new(copy);
}

static void a_copy_does_not_inherit_the_finalizer(void **state) {
    (void)state;
    without_trace(finalize_and_grow, NULL);
    copy = NULL;
    weft_gc_collect_young();
    assert_ok(weft_gc_wait_finalizers());
    assert_false(is_alive(watcher));
    assert_string_equal(ran, "o");
}

static void bad_options_are_refused(void **state) {
    (void)state;
    assert_fails(weft_gc_finalize_with(&options, note, NULL, &options), WEFT_EINVAL, "collected");
    options.size = 0;
    assert_fails(weft_gc_finalize_with(weft_gc_alloc(16), note, NULL, &options), WEFT_EINVAL,
                 "size");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_ordered_chain_goes_one_link_at_a_time, reset),
        cmocka_unit_test_setup(an_ordered_cycle_stays_unless_it_is_one_object, reset),
        cmocka_unit_test_setup(an_ordered_object_may_point_at_itself_through_a_range, reset),
        cmocka_unit_test_setup(order_waits_for_the_queue, reset),
        cmocka_unit_test_setup(freeing_a_queue_drops_its_finalizers_due_or_not, reset),
        cmocka_unit_test_setup(a_copy_does_not_inherit_the_finalizer, reset),
        cmocka_unit_test_setup(a_queue_runs_only_when_and_where_the_host_says, reset),
        cmocka_unit_test_setup(a_queue_keeps_its_argument_until_it_is_freed, reset),
        cmocka_unit_test_setup(bad_options_are_refused, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
