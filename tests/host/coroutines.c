/* Coroutines: passing values, moving between tasks, and living and dying with their owners. */
#include "tests/gc/probes.h"

static intptr_t resumed(weft_coroutine *coroutine, intptr_t in) {
    void *value = as_pointer(in);
    return weft_coroutine_resume(coroutine, &value) == 0 ? (intptr_t)value : -1;
}

static intptr_t yielded(intptr_t out) {
    void *value = as_pointer(out);
    return weft_coroutine_yield(&value) == 0 ? (intptr_t)value : -1;
}

/* Yields the running sum, and returns its negative when given 0. */
static void *add_up(void *start) {
    intptr_t sum = (intptr_t)start;
    for (intptr_t term; (term = yielded(sum));) sum += term;
    return as_pointer(-sum);
}

static void values_go_both_ways(void **state) {
    (void)state;
    weft_coroutine *sums = weft_coroutine_new(add_up, as_pointer(10));
    assert_int_equal(resumed(sums, 99), 10);
    assert_int_equal(resumed(sums, 5), 15);
    assert_false(weft_coroutine_finished(sums));
    assert_int_equal(resumed(sums, 0), -15);
    assert_true(weft_coroutine_finished(sums));
    assert_fails(weft_coroutine_resume(sums, NULL), WEFT_ECLOSED, "finished");
    assert_fails(weft_coroutine_yield(NULL), WEFT_EINVAL, "only a coroutine");
    assert_null(weft_coroutine_new(NULL, NULL));
}

static void closing_runs_no_more_and_the_stack_serves_again(void **state) {
    (void)state;
    for (int round = 0; round < 50; round++) {
        weft_coroutine *sums = weft_coroutine_new(add_up, as_pointer(round));
        if (round % 2) assert_int_equal(resumed(sums, 0), round);
        assert_ok(weft_coroutine_close(sums));
        assert_ok(weft_coroutine_close(sums));
        assert_fails(weft_coroutine_resume(sums, NULL), WEFT_ECLOSED, "finished");
    }
}

/* Each level keeps an object on its own stack, while the innermost waits and collects. */
static void *descend(void *depth) {
    intptr_t *volatile kept = weft_gc_alloc(sizeof *kept), below = 0;
    *kept = (intptr_t)depth;
    weft_gc_weak *weak = weft_gc_weak_new(kept);
    if (depth) {
        below = resumed(weft_coroutine_new(descend, as_pointer((intptr_t)depth - 1)), 0);
    } else {
        weft_sleep(1000);
        weft_gc_collect();
    }
    return as_pointer(weft_gc_weak_get(weak) == kept ? below + *kept : -1000);
}

static void they_nest_and_wait(void **state) {
    (void)state;
    assert_int_equal(descend(as_pointer(20)), 210);
    weft_task *task;
    void *result;
    assert_ok(weft_spawn(&task, descend, as_pointer(20)));
    assert_ok(weft_wait(task, &result));
    assert_int_equal(result, 210);
}

static void *count_slowly(void *unused) {
    for (intptr_t count = 1; yielded(count) >= 0; count++) weft_yield();
    return unused;
}

enum { DRAWS = 300 };

static int draw(int64_t begin, int64_t end, void *counter) {
    static atomic_long sum;
    for (int64_t index = begin; index < end; index++) {
        void *value = NULL;
        int error;
        while ((error = weft_coroutine_resume(counter, &value)) == WEFT_EBUSY) weft_yield();
        if (error) return error;
        sum += (intptr_t)value;
    }
    return counter ? 0 : (int)atomic_exchange(&sum, 0);
}

static void tasks_take_turns_at_one(void **state) {
    (void)state;
    assert_ok(weft_for(0, DRAWS, draw, weft_coroutine_new(count_slowly, NULL)));
    assert_int_equal(draw(0, 0, NULL), DRAWS * (DRAWS + 1) / 2);
}

static weft_coroutine *volatile owner;
static weft_gc_weak *watched;
static void *volatile *lent_slot;

/* Its stack holds the only pointer to an object, and one to the coroutine itself. */
static void *hold_and_lend(void *unused) {
    void *volatile slots[3] = {weft_gc_alloc(16), owner};
    watched = weft_gc_weak_new(slots[0]);
    lent_slot = &slots[2];
    yielded(0);
    return unused;
}

static void start_holder(void *unused) {
    resumed(owner = weft_coroutine_new(hold_and_lend, unused), 0);
}

static void a_stack_lives_only_through_its_owner(void **state) {
    (void)state;
    without_trace(start_holder, NULL);
    assert_true(survives_collection(watched));
    weft_gc_weak *written_later = plant_with((void *)lent_slot, store_plainly);
    weft_gc_collect_young();
    assert_true(is_alive(written_later));
    owner = NULL;
    assert_false(survives_collection(watched));
}

static atomic_long finalized_sum;

static void finish_sums(void *box, void *unused) {
    (void)unused;
    finalized_sum = resumed(*(weft_coroutine **)box, 0);
}

static void box_with_finalizer(void *unused) {
    weft_coroutine **box = weft_gc_alloc(16);
    resumed(*box = weft_coroutine_new(add_up, as_pointer(7)), 0);
    weft_gc_finalize(box, finish_sums, unused);
}

static void a_finalizer_can_still_resume_one(void **state) {
    (void)state;
    finalized_sum = 0;
    without_trace(box_with_finalizer, NULL);
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    assert_int_equal(finalized_sum, -7);
}

static bool is_refused(const char *words) {
    return weft_coroutine_yield(NULL) == WEFT_EBUSY && strstr(weft_last_error(), words);
}

static int yield_in_body(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end, (void)unused;
    return is_refused("a loop body");
}

static void yield_in_region(void *refused) { *(int *)refused += is_refused("a blocking region"); }
static void do_nothing(weft_task *self, weft_job *job) { (void)self, (void)job; }

static void *try_each_tie(void *unused) {
    (void)unused;
    int refused = weft_for(0, 1, yield_in_body, NULL);
    weft_blocking(yield_in_region, &refused);
    weft_job job;
    weft_fork(weft_self(), &job, do_nothing);
    refused += is_refused("a fork");
    weft_join(weft_self(), &job);
    weft_pin();
    refused += is_refused("a pin");
    weft_unpin();
    weft_cancel_hold();
    refused += is_refused("cancellation");
    weft_cancel_release();
    refused += weft_coroutine_resume(owner, NULL) == WEFT_EBUSY;
    refused += weft_coroutine_close(owner) == WEFT_EBUSY;
    refused += weft_thread_detach() == WEFT_EBUSY;
    yielded(refused);
    return NULL;
}

/* What the resumer has begun does not count. */
static void it_cannot_yield_while_tied_to_its_task(void **state) {
    (void)state;
    weft_job jobs[3];
    for (int index = 0; index < 3; index++) weft_fork(weft_self(), &jobs[index], do_nothing);
    assert_ok(weft_pin());
    assert_int_equal(resumed(owner = weft_coroutine_new(try_each_tie, NULL), 0), 8);
    weft_unpin();
    for (int index = 3; index-- > 0;) weft_join(weft_self(), &jobs[index]);
}

static void *yield_from_below(void *size) {
    volatile char *deepest = __builtin_alloca((size_t)size);
    *deepest = 1;
    yielded(0);
    return as_pointer(*deepest);
}

/* Each collection scans all of that stack, so it earns the heap as much room. */
static int allocate_beside_a_deep_stack(void) {
    enum { DEPTH = 48 << 20, PIECE = 1 << 20 };
    require(weft_configure("coroutine_stack_size", "64M") == 0);
    require(weft_configure("gc_verify", "off") == 0);
    weft_coroutine *deep = weft_coroutine_new(yield_from_below, as_pointer(DEPTH));
    require(resumed(deep, 0) == 0);
    weft_gc_collect();
    for (int piece = 0; piece < DEPTH / PIECE; piece++) require(weft_gc_alloc_data(PIECE));
    require(stat_of("gc.collections") <= 2 && resumed(deep, 0) == 1);
    return 0;
}

static void a_deep_stack_makes_collections_rarer(void **state) {
    (void)state;
    assert_passes_apart(allocate_beside_a_deep_stack);
}

static int overflow(void) {
    require(weft_configure("coroutine_stack_size", "64K") == 0);
    return (int)resumed(weft_coroutine_new(yield_from_below, as_pointer(72 << 10)), 0);
}

static void an_overflow_names_the_setting(void **state) {
    (void)state;
    outcome result = run_apart(overflow);
    assert_true(WIFSIGNALED(result.status));
    assert_non_null(strstr(result.errors, "64 KiB; raise the coroutine_stack_size setting"));
}

int main(void) {
    const struct CMUnitTest apart[] = {
        cmocka_unit_test(a_deep_stack_makes_collections_rarer),
        cmocka_unit_test(an_overflow_names_the_setting),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_go_both_ways),
        cmocka_unit_test(closing_runs_no_more_and_the_stack_serves_again),
        cmocka_unit_test(they_nest_and_wait),
        cmocka_unit_test(tasks_take_turns_at_one),
        cmocka_unit_test(a_stack_lives_only_through_its_owner),
        cmocka_unit_test(a_finalizer_can_still_resume_one),
        cmocka_unit_test(it_cannot_yield_while_tied_to_its_task),
    };
    return cmocka_run_group_tests(apart, NULL, NULL) || run_at_each_thread_count(tests);
}
