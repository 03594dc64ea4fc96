/* Time slices, and tasks that block without weft_blocking. The spinners here run until the task
 * under test has finished, so a task that starves makes the test hang. */
#include "tests/support.h"
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

static atomic_bool is_over;
static atomic_int spinning;
static weft_group *spinners;

static int spin(void *unused) {
    (void)unused;
    for (spinning++; !is_over;) continue;
    return 0;
}

static int cores(void) { return (int)stat_of("sched.threads"); }

static void spawn_spinners(int count) {
    is_over = false;
    spinning = 0;
    assert_ok(weft_group_new(&spinners));
    while (count-- > 0) assert_ok(weft_group_spawn(spinners, spin, NULL));
}

static void await_spinners(int count) {
    while (spinning < count) assert_ok(weft_sleep(MILLISECOND));
}

static void end_spinners(void) {
    is_over = true;
    assert_ok(weft_group_wait(spinners));
    weft_group_free(spinners);
}

static weft_task *start(void *(*fn)(void *), void *arg) {
    weft_task *task;
    assert_ok(weft_spawn(&task, fn, arg));
    return task;
}

static void assert_gives(weft_task *task, intptr_t expected) {
    void *result;
    assert_ok(weft_wait(task, &result));
    assert_int_equal((intptr_t)result, expected);
}

/* ---- Behind busy tasks. ---- */

static void *echo(void *value) { return value; }

static void a_new_task_starts_behind_four_spinners_for_each_core(void **state) {
    (void)state;
    spawn_spinners(4 * cores());
    await_spinners(4 * cores());
    assert_gives(start(echo, as_pointer(7)), 7);
    end_spinners();
}

enum { NAPS = 5 };
static weft_semaphore has_started, may_go;
static int pipe_ends[2];

static void *sleep_then_read(void *is_pinned) {
    char byte = 0;
    size_t count;
    int error = (is_pinned && weft_pin()) || weft_semaphore_release(&has_started, 1) ||
                weft_semaphore_acquire(&may_go);
    for (int nap = 0; nap < NAPS && !error; nap++) {
        /* This counts as busy, as a yield does. */
        for (uint64_t until = weft_now() + 2 * MILLISECOND; nap == 1 && weft_now() < until;)
            continue;
        if (nap == 2) weft_yield();
        error = weft_sleep(MILLISECOND);
    }
    error = error || weft_semaphore_release(&has_started, 1) ||
            weft_read(pipe_ends[0], &byte, 1, &count);
    return as_pointer(error ? -1 : byte);
}

static void wake_behind_too_many_spinners(bool is_pinned) {
    assert_int_equal(pipe(pipe_ends), 0);
    weft_task *task = start(sleep_then_read, as_pointer(is_pinned));
    assert_ok(weft_semaphore_acquire(&has_started));
    spawn_spinners(20 * cores());
    await_spinners(5 * cores());
    assert_ok(weft_semaphore_release(&may_go, 1));
    assert_ok(weft_semaphore_acquire(&has_started));
    assert_ok(weft_sleep(2 * MILLISECOND));
    assert_ok(weft_write(pipe_ends[1], "x", 1, NULL));
    assert_gives(task, 'x');
    int started = spinning;
    end_spinners();
    assert_int_equal(started, 5 * cores());
    assert_int_equal(spinning, 20 * cores());
    close(pipe_ends[0]);
    close(pipe_ends[1]);
}

/* A spinner that waits for a page fault would count as blocked, and let one more start. */
static void past_the_limit_new_tasks_queue_and_started_ones_run(void **state) {
    (void)state;
    assert_ok(weft_configure("detect_blocking", "off"));
    wake_behind_too_many_spinners(false);
    wake_behind_too_many_spinners(true);
    assert_ok(weft_configure("detect_blocking", "on"));
}

static void signal_parent(weft_task *self, weft_job *job) {
    (void)self, (void)job;
    weft_semaphore_release(&may_go, 1);
}

static void *wait_for_own_fork(void *unused) {
    weft_job job;
    weft_fork(weft_self(), &job, signal_parent);
    int error = weft_semaphore_acquire(&may_go);
    weft_join(weft_self(), &job);
    return error ? as_pointer(error) : unused;
}

static void a_fork_runs_behind_spinners_if_its_owner_waits_for_it(void **state) {
    (void)state;
    spawn_spinners(cores());
    await_spinners(cores());
    assert_gives(start(wait_for_own_fork, NULL), 0);
    end_spinners();
}

static void *end_the_loop(void *unused) {
    is_over = true;
    return unused;
}

static int spawn_in_first_iteration(int64_t begin, int64_t end, void *task) {
    (void)end;
    if (begin == 0 && weft_spawn(task, end_the_loop, NULL)) return 2;
    return is_over;
}

static void a_new_task_starts_during_an_endless_loop(void **state) {
    (void)state;
    weft_task *task;
    is_over = false;
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    assert_int_equal(weft_for_with(0, INT64_MAX, spawn_in_first_iteration, &task, &options), 1);
    assert_gives(task, 0);
}

static atomic_int iterations;

static int spawn_spinners_midway(int64_t begin, int64_t end, void *count) {
    (void)begin, (void)end;
    if (++iterations == 10)
        for (intptr_t left = (intptr_t)count; left > 0; left--)
            if (weft_group_spawn(spinners, spin, NULL)) return 1;
    for (uint64_t until = weft_now() + MILLISECOND / 10; weft_now() < until;) continue;
    return iterations > 10 && spinning >= (intptr_t)count / 5 ? 2 : 0;
}

/* The loop's thieves give way to the spinners, which then fill all the cores for new tasks. */
static void a_loop_that_has_given_way_still_ends(void **state) {
    (void)state;
    iterations = 0;
    spawn_spinners(0);
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    assert_int_equal(
        weft_for_with(0, INT64_MAX, spawn_spinners_midway, as_pointer(20 * cores()), &options), 2);
    end_spinners();
}

static void *alternate_work_and_system_calls(void *unused) {
    intptr_t failures = 0;
    for (int round = 0; round < 20; round++) {
        for (uint64_t until = weft_now() + MILLISECOND / 2; weft_now() < until;) continue;
        failures += poll(NULL, 0, 1) != 0 || usleep(100) != 0;
    }
    return failures ? as_pointer(failures) : unused;
}

static void no_system_call_is_interrupted(void **state) {
    (void)state;
    enum { TASKS = 12 };
    weft_task *tasks[TASKS];
    for (int index = 0; index < TASKS; index++)
        tasks[index] = start(alternate_work_and_system_calls, NULL);
    for (int index = 0; index < TASKS; index++) assert_gives(tasks[index], 0);
}

/* ---- What must not run at once. ---- */

static atomic_int inside, too_many;

static void occupy(int most, uint64_t nanoseconds, bool blocks) {
    too_many += ++inside > most;
    if (blocks) usleep(nanoseconds / 1000);
    for (uint64_t until = weft_now() + nanoseconds; !blocks && weft_now() < until;) continue;
    inside--;
}

static int core_count;

static int outlast_a_slice(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t index = begin; index < end; index++) occupy(core_count, 15 * MILLISECOND, false);
    return 0;
}

static void *run_long_loop(void *unused) {
    return as_pointer(weft_for(0, 3 * core_count, outlast_a_slice, unused));
}

static void a_long_loop_gets_no_lent_cores(void **state) {
    (void)state;
    core_count = cores();
    too_many = 0;
    assert_ok(weft_configure("detect_blocking", "off"));
    assert_gives(start(run_long_loop, NULL), 0);
    assert_ok(weft_configure("detect_blocking", "on"));
    assert_int_equal(too_many, 0);
}

static int spin_then_block(void *unused) {
    (void)unused;
    occupy(core_count, 15 * MILLISECOND, false);
    occupy(core_count, 5 * MILLISECOND, true);
    return 0;
}

static void with_both_settings_off_a_task_keeps_its_core(void **state) {
    (void)state;
    weft_group *group;
    core_count = cores();
    too_many = 0;
    lend_cores(false);
    assert_ok(weft_group_new(&group));
    for (int index = 0; index < 3 * core_count; index++)
        assert_ok(weft_group_spawn(group, spin_then_block, NULL));
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
    lend_cores(true);
    assert_int_equal(too_many, 0);
}

/* ---- Blocked tasks. There are more of them than time slices alone would let start. ---- */

enum { BLOCKERS = 60 };
static pthread_barrier_t barrier;
static atomic_int arrived;

static int block_in_barrier(void *unused) {
    (void)unused;
    pthread_barrier_wait(&barrier);
    return 0;
}

static int block_in_read(void *unused) {
    (void)unused;
    char bytes[BLOCKERS] = {0};
    if (++arrived == BLOCKERS && write(pipe_ends[1], bytes, sizeof bytes) != sizeof bytes) return 1;
    return read(pipe_ends[0], bytes, 1) != 1;
}

/* As the initializer of a C++ static may, the holder waits in Weft under a lock of the C library's.
 */
static int wait_under_lock(void *mutex) {
    if (weft_pin()) return 1;
    pthread_mutex_lock(mutex);
    int error = arrived++ == 0 ? weft_sleep(10 * MILLISECOND) : 0;
    pthread_mutex_unlock(mutex);
    return error;
}

static void run_blockers(int (*fn)(void *), void *arg) {
    weft_group *group;
    arrived = 0;
    assert_ok(weft_group_new(&group));
    for (int index = 0; index < BLOCKERS; index++) assert_ok(weft_group_spawn(group, fn, arg));
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
}

static void tasks_that_block_let_the_others_run(void **state) {
    (void)state;
    pthread_barrier_init(&barrier, NULL, BLOCKERS);
    run_blockers(block_in_barrier, NULL);
    pthread_barrier_destroy(&barrier);
    assert_int_equal(pipe(pipe_ends), 0);
    run_blockers(block_in_read, NULL);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    run_blockers(wait_under_lock, &mutex);
}

static int nap_plainly(void *unused) {
    (void)unused;
    while (!is_over) usleep(1000);
    return 0;
}

static void finding_blocked_tasks_takes_no_descriptor_from_the_host(void **state) {
    (void)state;
    int first = dup(STDERR_FILENO), others = 0;
    close(first);
    spawn_spinners(0);
    for (int index = 0; index < BLOCKERS; index++)
        assert_ok(weft_group_spawn(spinners, nap_plainly, NULL));
    for (int round = 0; round < 100000; round++) {
        int next = dup(STDERR_FILENO);
        others += next != first;
        close(next);
    }
    end_spinners();
    assert_int_equal(others, 0);
}

static int read_one_byte(void *unused) {
    char byte;
    arrived++;
    return read(pipe_ends[0], &byte, 1) != 1 || unused;
}

static void *wait_pinned(void *unused) {
    return weft_pin() || weft_semaphore_release(&has_started, 1) || weft_semaphore_acquire(&may_go)
               ? as_pointer(1)
               : unused;
}

enum { PINNED = 7, FEW_THREADS = 96, ADMITTED = FEW_THREADS - FEW_THREADS / 16 - PINNED };

static void *sleep_until_full(void *unused) {
    int error = weft_semaphore_release(&has_started, 1);
    while (!error && arrived < ADMITTED) error = weft_sleep(MILLISECOND);
    return error || weft_sleep(20 * MILLISECOND) ? as_pointer(1) : unused;
}

/* Blocked tasks leave a thread for one that wakes, also when pinned tasks have some. */
static void max_threads_is_not_used_up_and_can_be_raised(void **state) {
    (void)state;
    weft_task *pinned[PINNED];
    weft_group *group;
    char bytes[FEW_THREADS + 10] = {0};
    arrived = 0;
    assert_int_equal(pipe(pipe_ends), 0);
    assert_ok(weft_configure("max_threads", "96"));
    for (int index = 0; index < PINNED; index++) pinned[index] = start(wait_pinned, NULL);
    weft_task *sleeper = start(sleep_until_full, NULL);
    for (int index = 0; index <= PINNED; index++) assert_ok(weft_semaphore_acquire(&has_started));
    assert_ok(weft_group_new(&group));
    for (size_t index = 0; index < sizeof bytes; index++)
        assert_ok(weft_group_spawn(group, read_one_byte, NULL));
    assert_gives(sleeper, 0);
    assert_int_equal(arrived, ADMITTED);
    assert_ok(weft_configure("max_threads", "4096"));
    while (arrived < (int)sizeof bytes) assert_ok(weft_sleep(MILLISECOND));
    assert_int_equal(write(pipe_ends[1], bytes, sizeof bytes), sizeof bytes);
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
    assert_ok(weft_semaphore_release(&may_go, PINNED));
    for (int index = 0; index < PINNED; index++) assert_gives(pinned[index], 0);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
}

/* The monitor cannot open /proc now, and has only the threads' processor time to go by. */
static void blocked_tasks_are_found_with_no_descriptor_to_spare(void **state) {
    (void)state;
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    pthread_barrier_init(&barrier, NULL, BLOCKERS);
    run_blockers(block_in_barrier, NULL);
    pthread_barrier_destroy(&barrier);
    setrlimit(RLIMIT_NOFILE, &before);
}

static int run_on(const char *threads) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_task_starts_behind_four_spinners_for_each_core),
        cmocka_unit_test(past_the_limit_new_tasks_queue_and_started_ones_run),
        cmocka_unit_test(a_fork_runs_behind_spinners_if_its_owner_waits_for_it),
        cmocka_unit_test(a_new_task_starts_during_an_endless_loop),
        cmocka_unit_test(a_loop_that_has_given_way_still_ends),
        cmocka_unit_test(no_system_call_is_interrupted),
        cmocka_unit_test(a_long_loop_gets_no_lent_cores),
        cmocka_unit_test(with_both_settings_off_a_task_keeps_its_core),
        cmocka_unit_test(tasks_that_block_let_the_others_run),
        cmocka_unit_test(finding_blocked_tasks_takes_no_descriptor_from_the_host),
        cmocka_unit_test(max_threads_is_not_used_up_and_can_be_raised),
        cmocka_unit_test(blocked_tasks_are_found_with_no_descriptor_to_spare),
    };
    return weft_configure("threads", threads) || cmocka_run_group_tests_name(threads, tests, 0, 0);
}

int main(void) { return run_on("1") || run_on("3"); }
