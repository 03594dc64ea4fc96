/* What weak pointers and finalizers cost, counted in records visited and in bytes, and that their
 * records stay right while collections move them. */
#include "tests/gc/probes.h"

enum { MANY = 20000 };

typedef struct cell {
    intptr_t number;
} cell;

static cell *cells[MANY];
static void *holders[MANY];
static uintptr_t links[MANY];
static weft_gc_finalize_options options;
static intptr_t finalized[MANY]; /* the arguments, in the order of running */
static size_t finalized_count;

static void note(void *object, void *arg) {
    (void)object;
    finalized[finalized_count++ % MANY] = (intptr_t)arg;
}

static void run_queue(void *unused) {
    (void)unused;
    weft_gc_queue_run(options.queue);
}

static int open_queue(void **state) {
    (void)state;
    options = (weft_gc_finalize_options){sizeof options};
    finalized_count = 0;
    weft_gc_disable(); /* until the test has made its objects */
    return weft_gc_queue_new(&options.queue, NULL, NULL);
}

static int drop_all(void **state) {
    (void)state;
    weft_gc_queue_free(options.queue);
    memset(cells, 0, sizeof cells);
    memset(holders, 0, sizeof holders);
    weft_gc_collect();
    return weft_gc_wait_finalizers();
}

static void make(void (*fn)(void *arg), void *arg) {
    without_trace(fn, arg);
    assert_ok(weft_gc_enable());
}

static int64_t visits_of(void (*collect)(void)) {
    int64_t before = stat_of("gc.weak_visits");
    collect();
    return stat_of("gc.weak_visits") - before;
}

static void *identity(void *value) { return value; }

static void make_every_kind(void *unused) {
    (void)unused;
    for (int index = 0; index < MANY; index++) {
        cell *kept = cells[index] = weft_gc_alloc_data(sizeof(cell));
        weft_gc_finalize_with(kept, note, NULL, &options);
        weft_gc_finalize_with(weft_gc_alloc_data(sizeof(cell)), note, NULL, &options);
        weft_gc_add_link((void **)&links[index], kept);
        holders[index] = index % 100 == 0 ? (void *)weft_coroutine_new(identity, NULL)
                         : index % 2      ? (void *)weft_gc_weak_new(kept)
                                          : (void *)weft_gc_ephemeron_new(kept, kept);
    }
}

static void a_young_collection_visits_no_old_record(void **state) {
    (void)state;
    enum { OF_EACH = 100 };
    make(make_every_kind, NULL);
    const weft_signature *signature;
    assert_ok(weft_signature_parse(&signature, "ptr()"));
    weft_gc_queue *queues[OF_EACH];
    for (int index = 0; index < OF_EACH; index++) {
        weft_fn code;
        assert_ok(weft_cfunction_tie(&code, signature, (weft_fn)identity, cells[index], 0));
        assert_ok(weft_gc_queue_new(&queues[index], NULL, cells[index]));
    }
    assert_true(visits_of(weft_gc_collect_young) >= 3 * MANY);
    assert_int_equal(visits_of(weft_gc_collect_young), 0);
    assert_true(visits_of(weft_gc_collect) >= 3 * MANY);
    assert_int_equal(visits_of(weft_gc_collect_young), 0);
    without_trace(run_queue, NULL);
    assert_int_equal(finalized_count, MANY);
    for (int index = 0; index < OF_EACH; index++) weft_gc_queue_free(queues[index]);
}

static weft_gc_weak *chain_end;

/* Each cell is held only through the one before: as its finalizer's argument or, for every
 * `period`th, as the value of an ephemeron. They are registered in a scattered order. */
static void make_chain(void *period) {
    for (int index = 0; index < MANY; index++) cells[index] = weft_gc_alloc_data(sizeof(cell));
    for (intptr_t step = 1; step < MANY; step++) {
        intptr_t at = step * 7919 % MANY;
        if (at % (intptr_t)period == 0)
            holders[at] = weft_gc_ephemeron_new(cells[at - 1], cells[at]);
        else
            weft_gc_finalize_with(cells[at - 1], note, cells[at], &options);
    }
    chain_end = weft_gc_weak_new(cells[MANY - 1]);
    memset(&cells[1], 0, sizeof cells - sizeof(cell *));
}

/* Each ephemeron is found only through the value of the one before, along with a cell that has the
 * ephemeron's key as its finalizer's argument. Either of the two may be scanned first. */
static void make_nested_chain(void *unused) {
    (void)unused;
    void *inner = weft_gc_alloc_data(sizeof(cell));
    chain_end = weft_gc_weak_new(inner);
    for (int index = 0; index < MANY; index++) {
        void *key = weft_gc_alloc_data(sizeof(cell)), **outer = weft_gc_alloc(2 * sizeof *outer);
        outer[index % 2] = weft_gc_ephemeron_new(key, inner);
        outer[1 - index % 2] = weft_gc_alloc_data(sizeof(cell));
        weft_gc_finalize_with(outer[1 - index % 2], note, key, &options);
        inner = outer;
    }
    cells[0] = inner;
}

static void assert_chain_is_linear(void) {
    assert_in_range(visits_of(weft_gc_collect_young), MANY - 1, 16 * MANY);
    assert_in_range(visits_of(weft_gc_collect), MANY - 1, 16 * MANY);
    int64_t before = stat_of("gc.weak_visits");
    char path[200];
    assert_ok(weft_gc_why_alive(chain_end, path, sizeof path));
    assert_in_range(stat_of("gc.weak_visits") - before, MANY - 1, 16 * MANY);
    assert_non_null(strstr(path, "\n-> "));
    assert_int_equal(weft_gc_queue_run(options.queue), 0);
    cells[0] = NULL;
    assert_false(survives_collection(chain_end));
}

static void a_chain_of_arguments_takes_linear_time(void **state) {
    (void)state;
    make(make_chain, as_pointer(MANY));
    assert_chain_is_linear();
}

static void so_does_a_chain_of_arguments_and_ephemerons(void **state) {
    (void)state;
    make(make_chain, as_pointer(2));
    assert_chain_is_linear();
}

static void so_does_a_chain_of_nested_ephemerons(void **state) {
    (void)state;
    make(make_nested_chain, NULL);
    assert_chain_is_linear();
}

enum { BURST = 100000 };

static void make_burst(void *unused) {
    (void)unused;
    weft_gc_type weak_array = new_type((weft_gc_type_options){.element = {1, .weak = 1}});
    void **slots = holders[0] = weft_gc_alloc_typed(weak_array, BURST * sizeof *slots);
    void **entries = holders[1] = weft_gc_alloc(BURST * sizeof *entries);
    void **words = holders[2] = weft_gc_alloc_data(BURST * sizeof *words);
    for (int index = 0; index < BURST; index++) {
        void *object = slots[index] = weft_gc_alloc_data(sizeof(cell));
        entries[index] = weft_gc_ephemeron_new(object, weft_gc_weak_new(object));
        if (index % 100 == 0) cells[index / 100] = object;
        weft_gc_add_link(&words[index], object);
        weft_gc_finalize_with(object, note, NULL, &options);
    }
}

static void memory_goes_back_after_a_burst_with_scattered_survivors(void **state) {
    (void)state;
    make(make_burst, NULL);
    weft_gc_collect();
    assert_true(stat_of("gc.weak_bytes") > 6 << 20);
    without_trace(run_queue, NULL);
    assert_int_equal(finalized_count, BURST - BURST / 100);
    weft_gc_collect();
    assert_in_range(stat_of("gc.weak_bytes"), 0, 3 << 20);
}

static void repeated_changes_reuse_their_records(void **state) {
    (void)state;
    assert_ok(weft_gc_enable());
    cell *object = cells[0] = weft_gc_alloc_data(sizeof(cell));
    weft_gc_collect();
    for (int round = 0; round < MANY; round++) {
        assert_ok(weft_gc_finalize_with(object, round % 2 ? NULL : note, NULL, &options));
        assert_ok(weft_gc_add_link((void **)&links[round % 3], object));
        assert_ok(weft_gc_remove_link((void **)&links[round % 3]));
    }
    assert_in_range(visits_of(weft_gc_collect_young), 4, 10);
}

static void make_one_due(void *unused) {
    (void)unused;
    weft_gc_finalize_with(weft_gc_alloc_data(sizeof(cell)), note, NULL, &options);
}

static void young_collections_leave_no_chunk_for_each_record(void **state) {
    (void)state;
    enum { ROUNDS = 100 };
    assert_ok(weft_gc_enable());
    weft_gc_collect();
    int64_t before = stat_of("gc.weak_bytes");
    for (int round = 0; round < ROUNDS; round++) {
        without_trace(make_one_due, NULL);
        weft_gc_collect_young();
    }
    assert_in_range(stat_of("gc.weak_bytes"), 0, before + (512 << 10));
    assert_int_equal(weft_gc_queue_run(options.queue), ROUNDS);
}

/* Registers in the order of the numbers, which is not that of the addresses. */
static void make_numbered(void *unused) {
    (void)unused;
    for (intptr_t number = 0; number < MANY; number++) {
        cells[number] = weft_gc_alloc_data(sizeof(cell) << number % 5);
        cells[number]->number = number;
        weft_gc_finalize_with(cells[number], note, as_pointer(number), &options);
        links[number] = ~(uintptr_t)cells[number];
        weft_gc_add_link((void **)&links[number], cells[number]);
    }
}

static void finalizers_run_in_order_of_death_and_then_of_registration(void **state) {
    (void)state;
    make(make_numbered, NULL);
    for (int remainder = 0; remainder < 4; remainder++) {
        for (int number = remainder; number < MANY; number += 4) cells[number] = NULL;
        weft_gc_collect();
        for (int number = 0; number < MANY; number++) assert_true(!links[number] == !cells[number]);
        if (remainder > 0) without_trace(run_queue, NULL);
    }
    assert_int_equal(finalized_count, MANY);
    for (int index = 0; index < MANY; index++)
        assert_int_equal(finalized[index], index % (MANY / 4) * 4 + index / (MANY / 4));
}

static uintptr_t hidden[MANY];
static int mismatches;

/* Removes the finalizers of a third of the cells, and replaces those of another third. */
static void change_finalizers(void *unused) {
    (void)unused;
    void *replaced;
    weft_gc_finalize_options change = {sizeof change, options.queue, .replaced = &replaced};
    for (intptr_t number = 0; number < MANY; number++) {
        if (number % 3 == 2) continue;
        void *object = (void *)~hidden[number];
        weft_gc_finalize_with(object, number % 3 ? note : NULL, as_pointer(-number), &change);
        mismatches += replaced != as_pointer(number);
        if (number % 3) continue;
        weft_gc_finalize_with(object, NULL, NULL, &change);
        mismatches += replaced != NULL;
    }
}

static void finalizers_can_be_changed_whether_old_or_due(void **state) {
    (void)state;
    make(make_numbered, NULL);
    memcpy(hidden, links, sizeof hidden);
    for (int number = 0; number < MANY; number += 2) cells[number] = NULL;
    weft_gc_collect();
    without_trace(change_finalizers, NULL);
    assert_int_equal(mismatches, 0);
    memset(cells, 0, sizeof cells);
    weft_gc_collect();
    weft_gc_collect();
    without_trace(run_queue, NULL);
    intptr_t sum = 0;
    for (intptr_t number = 0; number < MANY; number++)
        sum += number % 3 == 2 ? number : number % 3 == 1 ? -number : 0;
    for (size_t index = 0; index < finalized_count; index++) sum -= finalized[index];
    assert_int_equal(finalized_count, MANY - (MANY + 2) / 3);
    assert_int_equal(sum, 0);
}

static void a_new_queue_inherits_nothing_from_a_freed_one(void **state) {
    (void)state;
    make(make_numbered, NULL);
    memset(cells, 0, sizeof cells / 2);
    weft_gc_collect();
    weft_gc_queue_free(options.queue);
    assert_ok(weft_gc_queue_new(&options.queue, NULL, NULL));
    void *replaced;
    options.replaced = &replaced;
    assert_ok(weft_gc_finalize_with(cells[MANY - 1], NULL, NULL, &options));
    assert_null(replaced);
    memset(cells, 0, sizeof cells);
    weft_gc_collect();
    assert_int_equal(weft_gc_queue_run(options.queue), 0);
}

static atomic_int ran, removed;

static void remove_partner(void *object, void *partner) {
    (void)object;
    void *replaced;
    weft_gc_finalize_with(partner, NULL, NULL,
                          &(weft_gc_finalize_options){sizeof options, .replaced = &replaced});
    ran++;
    removed += replaced != NULL;
}

static void make_partners(void *unused) {
    (void)unused;
    for (int index = 0; index < MANY; index += 2) {
        void *one = weft_gc_alloc_data(sizeof(cell)), *two = weft_gc_alloc_data(sizeof(cell));
        weft_gc_finalize_with(one, remove_partner, two, &options);
        weft_gc_finalize_with(two, remove_partner, one, &options);
    }
}

static void a_due_finalizer_is_either_run_or_removed(void **state) {
    (void)state;
    enum { RUNNERS = 3 };
    make(make_partners, NULL);
    weft_gc_collect();
    pthread_t runners[RUNNERS];
    errand running = {run_queue};
    for (int index = 0; index < RUNNERS; index++)
        assert_int_equal(pthread_create(&runners[index], NULL, run_errand, &running), 0);
    weft_gc_collect();
    for (int index = 0; index < RUNNERS; index++) pthread_join(runners[index], NULL);
    assert_int_equal(ran + removed, MANY);
}

static void point_link_at_garbage(void *link) {
    weft_gc_add_link(link, weft_gc_alloc_data(sizeof(cell)));
}

static void an_old_link_can_be_given_a_young_object(void **state) {
    (void)state;
    make(make_numbered, NULL);
    weft_gc_collect();
    without_trace(point_link_at_garbage, &links[0]);
    weft_gc_collect_young();
    assert_int_equal(links[0], 0);
    assert_fails(weft_gc_remove_link((void **)&links[0]), WEFT_EINVAL, "no link");
}

/* The second coroutine gets the first one's stack, and could die in the next young collection. */
static void an_old_stack_can_be_given_a_young_coroutine(void **state) {
    (void)state;
    assert_ok(weft_gc_enable());
    holders[0] = weft_coroutine_new(identity, NULL);
    weft_gc_collect();
    assert_ok(weft_coroutine_close(holders[0]));
    holders[0] = weft_coroutine_new(identity, NULL);
    assert_int_equal(visits_of(weft_gc_collect_young), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_queue, drop_all)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_young_collection_visits_no_old_record),
        TEST(a_chain_of_arguments_takes_linear_time),
        TEST(so_does_a_chain_of_arguments_and_ephemerons),
        TEST(so_does_a_chain_of_nested_ephemerons),
        TEST(memory_goes_back_after_a_burst_with_scattered_survivors),
        TEST(repeated_changes_reuse_their_records),
        TEST(young_collections_leave_no_chunk_for_each_record),
        TEST(finalizers_run_in_order_of_death_and_then_of_registration),
        TEST(finalizers_can_be_changed_whether_old_or_due),
        TEST(a_new_queue_inherits_nothing_from_a_freed_one),
        TEST(a_due_finalizer_is_either_run_or_removed),
        TEST(an_old_link_can_be_given_a_young_object),
        TEST(an_old_stack_can_be_given_a_young_coroutine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
