/* Cancellation, groups and interactive tasks. */
#include "tests/support.h"
#include <pthread.h>
#include <sched.h>

static const uint64_t HOUR = 3600000000000;
static atomic_int started, cleaned;

static int reset(void **state) {
    (void)state;
    started = cleaned = 0;
    return 0;
}

static void await_started(int count) {
    while (started < count) weft_yield();
}

static int result_of(weft_task *task) {
    void *result;
    assert_ok(weft_wait(task, &result));
    return (int)(intptr_t)result;
}

static int sleep_and_clean_up(void *unused) {
    (void)unused;
    started++;
    int error = weft_sleep(HOUR);
    weft_cancel_hold();
    cleaned += !weft_canceled() && weft_sleep(10000) == 0;
    weft_cancel_release();
    return weft_canceled() ? error : 1;
}

static void *wait_in_some_way(void *way) {
    static weft_mutex held = {1};
    weft_mutex mutex = {0};
    uint32_t word = 0;
    weft_chan *chan;
    size_t chosen;
    int error = weft_chan_new(&chan, 0);
    if ((intptr_t)way % 2) weft_pin();
    started++;
    switch ((intptr_t)way / 2) {
    case 0: error = weft_sleep(HOUR); break;
    case 1: error = weft_chan_recv(chan, NULL); break;
    case 2: error = weft_chan_send(chan, NULL); break;
    case 3: error = weft_park(&word, 0); break;
    case 4: error = weft_select(&(weft_select_case){chan}, 1, &chosen); break;
    case 5: error = weft_semaphore_acquire(&(weft_semaphore){0}); break;
    case 6: error = weft_mutex_lock_until(&held, WEFT_FOREVER); break;
    case 7:
        weft_mutex_lock(&mutex);
        error = weft_cond_wait(&(weft_cond){0}, &mutex);
        if (weft_mutex_unlock(&mutex)) error = 1;
    }
    weft_chan_free(chan);
    return as_pointer(strstr(weft_last_error(), "canceled") ? error : 1);
}

static void every_wait_is_woken(void **state) {
    (void)state;
    for (intptr_t way = 0; way < 48; way++) {
        weft_task *task;
        started = 0;
        assert_ok(weft_spawn(&task, wait_in_some_way, as_pointer(way % 16)));
        if (way >= 16) await_started(1);
        if (way >= 32) weft_sleep(MILLISECOND);
        weft_cancel(task);
        assert_int_equal(result_of(task), WEFT_ECANCELED);
    }
}

static int sleep_in_body(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end;
    return sleep_and_clean_up(unused);
}

static int loop_in_body(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end;
    return weft_for(0, 4, sleep_in_body, unused);
}

static int spin_in_body(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    started = 1;
    for (volatile int64_t index = begin; index < end;) index++;
    return 0;
}

static void *run_nested_loops(void *unused) {
    return as_pointer(weft_for(0, 4, loop_in_body, unused));
}
static void *run_endless_loop(void *unused) {
    return as_pointer(weft_for(0, INT64_MAX, spin_in_body, unused));
}

static void it_reaches_nested_loops_and_lets_them_clean_up(void **state) {
    (void)state;
    weft_task *task;
    assert_ok(weft_spawn(&task, run_nested_loops, NULL));
    await_started(16);
    weft_cancel(task);
    assert_int_equal(result_of(task), WEFT_ECANCELED);
    assert_int_equal(cleaned, 16);

    started = 0;
    assert_ok(weft_spawn(&task, run_endless_loop, NULL));
    await_started(1);
    weft_cancel(task);
    assert_int_equal(result_of(task), WEFT_ECANCELED);
}

static int nap_in_body(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    cleaned += (int)(end - begin);
    return weft_sleep(100000);
}

static void sleep_in_job(weft_task *self, weft_job *job) {
    (void)self, (void)job;
    sleep_and_clean_up(NULL);
}

static void a_hold_covers_only_what_starts_under_it(void **state) {
    (void)state;
    weft_task *self = weft_self();
    weft_job jobs[3];
    for (int index = 0; index < 3; index++) weft_fork(self, &jobs[index], sleep_in_job);
    weft_cancel(self);
    assert_fails(weft_for(0, 20, nap_in_body, NULL), WEFT_ECANCELED, "loop");
    assert_ok(weft_cancel_hold());
    assert_ok(weft_for(0, 20, nap_in_body, NULL));
    while (cleaned < 23) assert_ok(weft_sleep(100000));
    weft_cancel_release();
    for (int index = 0; index < 3; index++) weft_join(self, &jobs[index]);
    assert_true(weft_canceled() && weft_cancel_clear());
    assert_false(weft_canceled() || weft_cancel_clear());
    assert_ok(weft_sleep(1000));
}

static void *fork_and_lock(void *mutex) {
    weft_task *self = weft_self();
    weft_job jobs[20];
    for (int index = 0; index < 20; index++) weft_fork(self, &jobs[index], sleep_in_job);
    weft_mutex_lock(mutex);
    for (int index = 0; index < 20; index++) weft_join(self, &jobs[index]);
    return NULL;
}

static void a_wait_that_ignores_it_does_not_shield_jobs(void **state) {
    (void)state;
    weft_mutex mutex = {0};
    weft_task *task;
    weft_mutex_lock(&mutex);
    assert_ok(weft_spawn(&task, fork_and_lock, &mutex));
    await_started(20);
    weft_cancel(task);
    assert_ok(weft_mutex_unlock(&mutex));
    assert_ok(weft_wait_until(task, NULL, weft_now() + 30000 * MILLISECOND));
    assert_int_equal(cleaned, 20);
}

static weft_task *_Atomic target;

static void cancel_target(int number) {
    (void)number;
    weft_cancel(target); /* NOLINT(bugprone-signal-handler): it is made for handlers */
}

static void *raise_soon(void *unused) {
    usleep(2000);
    raise(SIGTERM);
    return unused;
}

static void a_handler_cancels_a_plain_thread_with_no_scheduler(void **state) {
    (void)state;
    assert_ok(weft_shutdown());
    target = weft_self();
    signal(SIGTERM, cancel_target);
    pthread_t other;
    pthread_create(&other, NULL, raise_soon, NULL);
    assert_int_equal(weft_sleep(HOUR), WEFT_ECANCELED);
    pthread_join(other, NULL);
    assert_true(weft_cancel_clear());
    assert_int_equal(stat_of("sched.workers"), 0);
}

static int fail_once_all_started(void *unused) {
    (void)unused;
    await_started(10);
    return weft_fail(17, "the first failure");
}

static int run_subgroup(void *unused) {
    weft_group *group;
    int error = weft_group_new(&group);
    for (int index = 0; !error && index < 5; index++)
        error = weft_group_spawn(group, sleep_and_clean_up, unused);
    if (!error) error = weft_group_wait(group);
    weft_group_free(group);
    return error;
}

static int succeed(void *unused) {
    (void)unused;
    return weft_sleep(1000);
}

static int wait_for_group(void *group) { return weft_group_wait(group); }

static void a_group_keeps_the_first_error_and_cancels_the_rest(void **state) {
    (void)state;
    weft_group *group;
    assert_ok(weft_group_new(&group));
    assert_ok(weft_group_spawn(group, run_subgroup, NULL));
    assert_ok(weft_group_spawn(group, run_subgroup, NULL));
    assert_fails(weft_group_wait_until(group, weft_now() + 1000), WEFT_ETIMEDOUT, "deadline");
    assert_ok(weft_group_spawn(group, fail_once_all_started, NULL));
    assert_fails(weft_group_wait(group), 17, "the first failure");
    assert_int_equal(cleaned, 10);
    assert_ok(weft_shutdown());

    assert_ok(weft_group_spawn(group, succeed, NULL));
    assert_ok(weft_group_wait(group));
    weft_group_cancel(group);
    assert_fails(weft_group_wait(group), WEFT_ECANCELED, "group");
    assert_ok(weft_group_spawn(group, wait_for_group, group));
    assert_fails(weft_group_wait(group), WEFT_EINVAL, "its own group");
    assert_ok(weft_group_spawn(group, sleep_and_clean_up, NULL));
    weft_group_free(group);
    assert_int_equal(cleaned, 11);
}

static void *hog_a_core(void *stop) {
    started++;
    while (!*(atomic_bool *)stop) sched_yield();
    return NULL;
}

static void do_nothing(void *unused) { (void)unused; }

static void *tick_and_stop(void *stop) {
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_STATIC};
    for (int tick = 0; tick < 6; tick++) {
        if (tick == 3) weft_pin();
        weft_sleep(100000);
        weft_blocking(do_nothing, NULL);
        weft_for_with(0, 8, nap_in_body, NULL, &options);
        weft_yield();
    }
    *(atomic_bool *)stop = true;
    return NULL;
}

static void an_interactive_task_runs_while_every_core_is_hogged(void **state) {
    (void)state;
    int cores = (int)stat_of("sched.threads");
    atomic_bool stop = false;
    weft_task *hogs[8], *ticker;
    for (int index = 0; index < cores; index++)
        assert_ok(weft_spawn(&hogs[index], hog_a_core, &stop));
    await_started(cores);
    weft_task_options options = {sizeof options, .interactive = true};
    assert_ok(weft_spawn_with(&ticker, tick_and_stop, &stop, &options));
    assert_ok(weft_wait_until(ticker, NULL, weft_now() + 30000 * MILLISECOND));
    for (int index = 0; index < cores; index++) assert_ok(weft_wait(hogs[index], NULL));
    assert_int_equal(cleaned, 6 * 8);
}

static void hog_every_core_during(void (*fn)(void)) {
    lend_cores(false);
    int cores = (int)stat_of("sched.threads");
    atomic_bool stop = false;
    weft_task *hogs[8];
    for (int index = 0; index < cores; index++)
        assert_ok(weft_spawn(&hogs[index], hog_a_core, &stop));
    await_started(cores);
    fn();
    stop = true;
    for (int index = 0; index < cores; index++) assert_ok(weft_wait(hogs[index], NULL));
    lend_cores(true);
}

static int add_length(int64_t begin, int64_t end, void *total) {
    *(atomic_long *)total += end - begin;
    return 0;
}

static void run_every_schedule(void) {
    for (weft_schedule schedule = 0; schedule <= WEFT_SCHEDULE_GREEDY; schedule++) {
        atomic_long total = 0;
        weft_loop_options options = {sizeof options, schedule};
        assert_ok(weft_for_with(0, 100, add_length, &total, &options));
        assert_int_equal(total, 100);
    }
}

static void every_schedule_ends_while_every_core_is_hogged(void **state) {
    (void)state;
    assert_ok(weft_shutdown()); /* so that there is no spare worker */
    hog_every_core_during(run_every_schedule);
}

static const weft_task_options interactive = {sizeof interactive, .interactive = true};

static struct {
    weft_semaphore arrived, hogged, finished;
    weft_task *caller, *rival;
    atomic_long laps;
} race;

static void *count_laps(void *unused) {
    (void)unused;
    return as_pointer(race.laps);
}

/* The caller waits in its one iteration. The rival runs only once the thief lets it. */
static int run_lap(int64_t begin, int64_t end, void *caller) {
    (void)begin, (void)end;
    if (weft_self() == caller)
        return weft_semaphore_release(&race.arrived, 1) || weft_semaphore_acquire(&race.finished);
    if (++race.laps == 1)
        return weft_semaphore_release(&race.arrived, 1) || weft_semaphore_acquire(&race.hogged) ||
               weft_spawn_with(&race.rival, count_laps, NULL, &interactive);
    return race.laps == 99 ? weft_semaphore_release(&race.finished, 1) : 0;
}

static void *run_laps(void *unused) {
    (void)unused;
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY, .limit = 2};
    return as_pointer(weft_for_with(0, 100, run_lap, weft_self(), &options));
}

static void finish_race(void) {
    void *result;
    assert_ok(weft_semaphore_release(&race.hogged, 1));
    assert_ok(weft_wait(race.caller, &result));
    assert_null(result);
    assert_ok(weft_wait(race.rival, &result));
    assert_int_equal((intptr_t)result, 99);
}

static void an_interactive_thief_keeps_the_extra_thread(void **state) {
    (void)state;
    race.laps = 0;
    assert_ok(weft_spawn_with(&race.caller, run_laps, NULL, &interactive));
    for (int each = 0; each < 2; each++) assert_ok(weft_semaphore_acquire(&race.arrived));
    hog_every_core_during(finish_race);
}

typedef struct sleeper {
    weft_job job;
    uint64_t nanoseconds;
    int result;
} sleeper;

static void sleep_as_job(weft_task *self, weft_job *job) {
    (void)self;
    started++;
    ((sleeper *)job)->result = weft_sleep(((sleeper *)job)->nanoseconds);
}

static void a_job_is_canceled_with_newer_ones_only(void **state) {
    (void)state;
    weft_task *self = weft_self();
    sleeper jobs[] = {
        {.nanoseconds = 5 * MILLISECOND}, {.nanoseconds = HOUR}, {.nanoseconds = HOUR}};
    for (int each = 0; each < 3; each++) weft_fork(self, &jobs[each].job, sleep_as_job);
    while (started < 3) assert_ok(weft_sleep(10000));
    weft_cancel_job(&jobs[1].job);
    for (int joined = 0; joined < 3; joined++) {
        int each = (joined + 1) % 3; /* the canceled job first, and the oldest last */
        assert_int_equal(weft_canceled(), each > 0);
        weft_join(self, &jobs[each].job);
        assert_int_equal(jobs[each].result, each > 0 ? WEFT_ECANCELED : 0);
    }
}

static int cancel_when_all_sleep(int64_t begin, int64_t end, void *unused) {
    (void)end, (void)unused;
    if (begin > 0) return sleep_and_clean_up(NULL);
    while (started < 3) weft_sleep(10000);
    weft_cancel_loop();
    return 0;
}

static void a_loop_is_canceled_without_its_caller(void **state) {
    (void)state;
    weft_loop_options greedy = {sizeof greedy, WEFT_SCHEDULE_GREEDY};
    assert_int_equal(weft_for_with(0, 4, cancel_when_all_sleep, NULL, &greedy), WEFT_ECANCELED);
    assert_int_equal(cleaned, 3);
    assert_false(weft_canceled());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_wait_is_woken, reset),
        cmocka_unit_test_setup(it_reaches_nested_loops_and_lets_them_clean_up, reset),
        cmocka_unit_test_setup(a_job_is_canceled_with_newer_ones_only, reset),
        cmocka_unit_test_setup(a_loop_is_canceled_without_its_caller, reset),
        cmocka_unit_test_setup(a_hold_covers_only_what_starts_under_it, reset),
        cmocka_unit_test_setup(a_wait_that_ignores_it_does_not_shield_jobs, reset),
        cmocka_unit_test_setup(a_handler_cancels_a_plain_thread_with_no_scheduler, reset),
        cmocka_unit_test_setup(a_group_keeps_the_first_error_and_cancels_the_rest, reset),
        cmocka_unit_test_setup(an_interactive_task_runs_while_every_core_is_hogged, reset),
        cmocka_unit_test_setup(every_schedule_ends_while_every_core_is_hogged, reset),
        cmocka_unit_test_setup(an_interactive_thief_keeps_the_extra_thread, reset),
    };
    return run_at_each_thread_count(tests);
}
