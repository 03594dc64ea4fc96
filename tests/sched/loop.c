/* Parallel loops. */
#include "tests/support.h"
#include <fenv.h>
#include <pthread.h>

enum { WIDTH = 20000 };

typedef struct tally {
    int64_t begin;
    atomic_uchar visits[WIDTH];
} tally;

static int visit(int64_t begin, int64_t end, void *arg) {
    tally *counts = arg;
    for (int64_t index = begin; index < end; index++) counts->visits[index - counts->begin]++;
    if (begin % 7 == 0) weft_yield();
    return begin >= end;
}

static void every_index_is_visited_once(void **state) {
    (void)state;
    const int64_t begins[] = {0, -77, INT64_MIN, INT64_MAX - WIDTH};
    const int counts[] = {0, 1, 2, 3, 17, 1024, WIDTH};
    static tally seen;
    for (size_t from = 0; from < sizeof begins / sizeof *begins; from++) {
        for (size_t size = 0; size < sizeof counts / sizeof *counts; size++) {
            seen = (tally){begins[from]};
            assert_ok(weft_for(begins[from], begins[from] + counts[size], visit, &seen));
            for (int index = 0; index < WIDTH; index++)
                assert_int_equal(seen.visits[index], index < counts[size]);
        }
    }
    assert_ok(weft_for(5, -5, visit, NULL));
    assert_fails(weft_for(0, 1, NULL, NULL), WEFT_EINVAL, "body");
}

static int add_length(int64_t begin, int64_t end, void *total) {
    *(_Atomic uint64_t *)total += (uint64_t)end - (uint64_t)begin;
    return 0;
}

static void the_whole_of_int64_is_a_range(void **state) {
    (void)state;
    _Atomic uint64_t total = 0;
    assert_ok(weft_for(INT64_MIN, INT64_MAX, add_length, &total));
    assert_int_equal(total, UINT64_MAX);
}

static int nest(int64_t begin, int64_t end, void *total) {
    int error = 0;
    for (int64_t index = begin; index < end && !error; index++) {
        if (index % 5 == 0) weft_sleep(20000);
        error = weft_for(0, 1000, add_length, total);
    }
    return error;
}

static void *loop_on_thread(void *total) { return as_pointer(weft_for(0, 100, nest, total)); }

static void loops_nest_and_run_from_many_threads(void **state) {
    (void)state;
    _Atomic uint64_t total = 0;
    pthread_t threads[4];
    weft_task *task;
    assert_ok(weft_spawn(&task, loop_on_thread, &total));
    for (int index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, loop_on_thread, &total);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    assert_ok(weft_wait(task, NULL));
    assert_int_equal(total, 5 * 100 * 1000);
}

typedef struct meeting {
    atomic_int arrived;
    int wanted;
    atomic_int wrong_rounding;
} meeting;

/* Hosts must not wait for other iterations. Here it shows that every core takes part. */
static int spin_until_all_arrive(int64_t begin, int64_t end, void *arg) {
    meeting *all = arg;
    all->arrived += (int)(end - begin);
    all->wrong_rounding += fegetround() != FE_UPWARD;
    while (all->arrived < all->wanted) sched_yield();
    return 0;
}

static void slow_iterations_spread_at_once_with_the_callers_rounding(void **state) {
    (void)state;
    meeting all = {.wanted = (int)stat_of("sched.threads")};
    fesetround(FE_UPWARD);
    int error = weft_for(0, all.wanted, spin_until_all_arrive, &all);
    fesetround(FE_TONEAREST);
    assert_ok(error);
    assert_int_equal(all.wrong_rounding, 0);
}

typedef struct crowd {
    atomic_int inside, most;
} crowd;

static int measure_crowd(int64_t begin, int64_t end, void *arg) {
    crowd *count = arg;
    for (int64_t index = begin; index < end; index++) {
        int inside = ++count->inside, most = count->most;
        while (inside > most && !atomic_compare_exchange_weak(&count->most, &most, inside)) {
        }
        usleep(200);
        count->inside--;
        if (index % 3 == 0) weft_sleep(50000);
    }
    return 0;
}

static void no_more_bodies_run_at_once_than_threads(void **state) {
    (void)state;
    crowd count = {0};
    lend_cores(false);
    for (int round = 0; round < 5; round++) assert_ok(weft_for(0, 100, measure_crowd, &count));
    lend_cores(true);
    assert_in_range(count.most, 1, stat_of("sched.threads"));
}

typedef struct resizing {
    crowd before, after;
    atomic_int done;
} resizing;

static int shrink_midway(int64_t begin, int64_t end, void *arg) {
    resizing *run = arg;
    for (int64_t index = begin; index < end; index++) {
        int done = run->done++;
        if (done == 100) weft_configure("threads", "1");
        measure_crowd(1, 2, done < 400 ? &run->before : &run->after);
    }
    return 0;
}

static void threads_can_change_during_a_loop(void **state) {
    (void)state;
    char threads[8];
    snprintf(threads, sizeof threads, "%d", (int)stat_of("sched.threads"));
    resizing run = {0};
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    lend_cores(false);
    assert_ok(weft_for_with(0, 500, shrink_midway, &run, &options));
    lend_cores(true);
    assert_ok(weft_configure("threads", threads));
    assert_int_equal(run.after.most, 1);
}

/* The first range fails last, after a higher one has. */
static int fail_everywhere(int64_t begin, int64_t end, void *failed) {
    (void)end;
    while (begin == 10 && *(atomic_int *)failed == 0) weft_sleep(10000);
    ++*(atomic_int *)failed;
    return weft_fail(begin == 10 ? 42 : 43, "range %lld", (long long)begin);
}

static int fail_at_the_top(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    if (begin == 0) weft_sleep(MILLISECOND);
    return end == 100 ? weft_fail(WEFT_EIO, "the last one") : 0;
}

static void the_lowest_failure_is_the_result(void **state) {
    (void)state;
    atomic_int failed = 0;
    assert_int_equal(weft_for(10, INT64_MAX, fail_everywhere, &failed), 42);
    assert_string_equal(weft_last_error(), "range 10");
    assert_in_range(failed, 2, 2000);
    assert_fails(weft_for(0, 100, fail_at_the_top, NULL), WEFT_EIO, "the last one");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_is_visited_once),
        cmocka_unit_test(the_whole_of_int64_is_a_range),
        cmocka_unit_test(loops_nest_and_run_from_many_threads),
        cmocka_unit_test(slow_iterations_spread_at_once_with_the_callers_rounding),
        cmocka_unit_test(no_more_bodies_run_at_once_than_threads),
        cmocka_unit_test(threads_can_change_during_a_loop),
        cmocka_unit_test(the_lowest_failure_is_the_result),
    };
    return run_at_each_thread_count(tests);
}
