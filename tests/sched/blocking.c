/* Pinned tasks and blocking regions. */
#include "tests/support.h"
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>

enum { TASKS = 20 };

static void run_tasks(void *(*fn)(void *), void *arg) {
    weft_task *tasks[TASKS];
    for (int index = 0; index < TASKS; index++) assert_ok(weft_spawn(&tasks[index], fn, arg));
    for (int index = 0; index < TASKS; index++) {
        void *right;
        assert_ok(weft_wait(tasks[index], &right));
        assert_true(right);
    }
}

static _Thread_local void *owner;

static void *wait_while_pinned(void *arrived) {
    bool right = weft_pin() == 0;
    right &= weft_pin() == 0;
    long thread = syscall(SYS_gettid);
    owner = &thread;
    weft_unpin();
    ++*(atomic_int *)arrived;
    for (int round = 0; *(atomic_int *)arrived < TASKS || round < 20; round++) {
        if (round % 2)
            weft_sleep(10000);
        else
            weft_yield();
        right &= syscall(SYS_gettid) == thread && owner == &thread;
    }
    owner = NULL;
    weft_unpin();
    return as_pointer(right && weft_thread_detach() == WEFT_EBUSY);
}

static void a_pinned_task_has_its_thread_to_itself(void **state) {
    (void)state;
    atomic_int arrived = 0;
    run_tasks(wait_while_pinned, &arrived);
}

static pthread_barrier_t barrier;
static atomic_int running, too_many;

static void meet_and_set_errno(void *unused) {
    (void)unused;
    pthread_barrier_wait(&barrier);
    errno = EDOM;
}

static void *block_until_all_do(void *threads) {
    long thread = syscall(SYS_gettid);
    bool right = weft_blocking(meet_and_set_errno, NULL) == 0 && errno == EDOM;
    too_many += ++running > (intptr_t)threads;
    usleep(300);
    running--;
    return as_pointer(right && syscall(SYS_gettid) == thread);
}

static void a_blocked_task_gives_up_its_core_and_waits_for_one(void **state) {
    (void)state;
    pthread_barrier_init(&barrier, NULL, TASKS);
    lend_cores(false);
    run_tasks(block_until_all_do, as_pointer(stat_of("sched.threads")));
    lend_cores(true);
    pthread_barrier_destroy(&barrier);
    assert_int_equal(too_many, 0);
}

static void *twice(void *number) { return as_pointer(2 * (intptr_t)number); }

static void nap(void *interrupted) { *(int *)interrupted += usleep(100) != 0; }

static void call_weft(void *right) {
    weft_task *task;
    void *result = NULL;
    int interrupted = 0;
    nap(&interrupted);
    if (weft_spawn(&task, twice, as_pointer(21)) == 0) weft_wait(task, &result);
    weft_gc_collect();
    weft_blocking(nap, &interrupted);
    nap(&interrupted);
    *(bool *)right = result == as_pointer(42) && interrupted == 0;
}

static void *call_weft_in_region(void *unused) {
    (void)unused;
    bool right = true;
    for (int round = 0; round < 5 && right; round++) weft_blocking(call_weft, &right);
    return as_pointer(right);
}

static void a_region_may_call_weft_and_is_never_interrupted(void **state) {
    (void)state;
    run_tasks(call_weft_in_region, NULL);
    assert_true(call_weft_in_region(NULL));
}

static void *wait_and_flag(void *chan) {
    void *flag;
    if (weft_chan_recv(chan, &flag) == 0) *(atomic_bool *)flag = true;
    return NULL;
}

static void *wake_and_keep_busy(void *chan) {
    atomic_bool flag = false;
    weft_sleep(2 * MILLISECOND);
    weft_chan_send(chan, &flag);
    while (!flag) sched_yield();
    return NULL;
}

static void a_woken_task_leaves_a_waker_that_stays_busy(void **state) {
    (void)state;
    if (stat_of("sched.threads") == 1) return; /* there is nowhere for it to go */
    weft_chan *chan;
    weft_task *woken, *waker;
    assert_ok(weft_chan_new(&chan, 1));
    assert_ok(weft_spawn(&woken, wait_and_flag, chan));
    assert_ok(weft_spawn(&waker, wake_and_keep_busy, chan));
    assert_ok(weft_wait_until(woken, NULL, weft_now() + 30000 * MILLISECOND));
    assert_ok(weft_wait(waker, NULL));
    weft_chan_free(chan);
}

static void *yield_until(void *flag) {
    while (!*(atomic_bool *)flag) weft_yield();
    return NULL;
}

static void spin_until(void *flag) {
    while (!*(atomic_bool *)flag) usleep(100);
}

typedef struct hand_off {
    weft_chan *chan;
    atomic_bool flag;
} hand_off;

static void *wake_and_block(void *arg) {
    hand_off *self = arg;
    weft_sleep(2 * MILLISECOND);
    weft_chan_send(self->chan, &self->flag);
    weft_blocking(spin_until, &self->flag);
    return NULL;
}

static void a_woken_task_leaves_a_blocked_waker_though_every_core_is_busy(void **state) {
    (void)state;
    hand_off shared = {0};
    weft_task *tasks[TASKS];
    assert_ok(weft_chan_new(&shared.chan, 1));
    assert_ok(weft_spawn(&tasks[0], wait_and_flag, shared.chan));
    assert_ok(weft_spawn(&tasks[1], wake_and_block, &shared));
    for (int index = 2; index < TASKS; index++)
        assert_ok(weft_spawn(&tasks[index], yield_until, &shared.flag));
    for (int index = 0; index < TASKS; index++)
        assert_ok(weft_wait_until(tasks[index], NULL, weft_now() + 30000 * MILLISECOND));
    weft_chan_free(shared.chan);
}

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int callers;

/* A short call into a C library, which nobody thinks of as blocking. */
static void *call_library(void *unused) {
    callers++;
    pthread_mutex_lock(&library_lock);
    pthread_mutex_unlock(&library_lock);
    return unused;
}

/* It holds the library's lock until callers have taken every core, and then needs one itself. */
static void hold_library_lock(void *tasks) {
    int cores = (int)stat_of("sched.threads");
    pthread_mutex_lock(&library_lock);
    for (int index = 0; index < cores; index++)
        weft_spawn((weft_task **)tasks + index, call_library, NULL);
    while (callers < cores) weft_sleep(100000);
    weft_sleep(MILLISECOND);
    pthread_mutex_unlock(&library_lock);
}

static void *hold_in_a_region(void *tasks) {
    return as_pointer(weft_blocking(hold_library_lock, tasks));
}

static void *hold_while_pinned(void *tasks) {
    int error = weft_pin();
    if (!error) hold_library_lock(tasks);
    return as_pointer(error);
}

static void the_holder_of_a_lock_gets_a_core_from_those_that_wait_for_it(void **state) {
    (void)state;
    for (int way = 0; way < 2; way++) {
        weft_task *holder, *tasks[8];
        void *error;
        callers = 0;
        assert_ok(weft_spawn(&holder, way ? hold_while_pinned : hold_in_a_region, tasks));
        assert_ok(weft_wait_until(holder, &error, weft_now() + 30000 * MILLISECOND));
        assert_null(error);
        for (int index = 0; index < stat_of("sched.threads"); index++)
            assert_ok(weft_wait(tasks[index], NULL));
    }
}

typedef struct gate {
    weft_semaphore arrived, open;
} gate;

static void *pin_and_wait(void *arg) {
    gate *shared = arg;
    int error = weft_pin();
    bool named = !error || strstr(weft_last_error(), "max_threads");
    weft_semaphore_release(&shared->arrived, 1);
    weft_semaphore_acquire(&shared->open);
    return as_pointer(named ? error : 1); /* its end undoes the pin */
}

static void running_out_of_threads_is_an_error_that_passes(void **state) {
    (void)state;
    enum { PINNERS = 40 };
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("max_threads", "16"));
    for (int round = 0; round < 2; round++) {
        gate shared = {0};
        weft_task *tasks[PINNERS];
        for (int index = 0; index < PINNERS; index++) {
            assert_ok(weft_spawn(&tasks[index], pin_and_wait, &shared));
            assert_ok(weft_semaphore_acquire(&shared.arrived));
        }
        assert_int_equal(stat_of("sched.workers"), 16);
        assert_ok(weft_semaphore_release(&shared.open, PINNERS));
        for (int index = 0; index < PINNERS; index++) {
            void *error;
            assert_ok(weft_wait(tasks[index], &error));
            assert_int_equal((intptr_t)error, index < 15 ? 0 : WEFT_ENOMEM);
        }
    }
    assert_ok(weft_configure("max_threads", "4096"));
}

static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_hosts_lock(void *unused) {
    (void)unused;
    pthread_mutex_lock(&hosts_lock);
    pthread_mutex_unlock(&hosts_lock);
}

static void *sleep_briefly(void *unused) {
    weft_sleep(MILLISECOND);
    return unused;
}

/* Their hooks wait for a lock meanwhile, which must hold up neither timers nor new workers. */
static void workers_that_were_added_end_when_unused(void **state) {
    (void)state;
    enum { PINNERS = 20 };
    assert_ok(weft_shutdown());
    weft_task_hooks hooks = {sizeof hooks, .worker_end = take_hosts_lock};
    assert_ok(weft_task_add_hooks(&hooks));
    pthread_mutex_lock(&hosts_lock);
    gate shared = {0}, longer = {0};
    for (int index = 0; index <= PINNERS; index++) {
        gate *own = index == PINNERS ? &longer : &shared;
        assert_ok(weft_spawn(NULL, pin_and_wait, own));
        assert_ok(weft_semaphore_acquire(&own->arrived));
    }
    assert_true(stat_of("sched.workers") > PINNERS);
    assert_ok(weft_semaphore_release(&shared.open, PINNERS));
    while (stat_of("sched.workers") > stat_of("sched.threads") + 1) weft_sleep(20 * MILLISECOND);

    weft_task *task; /* the pinned one has not been left as the only worker */
    assert_ok(weft_semaphore_release(&shared.open, 1));
    assert_ok(weft_spawn(&task, pin_and_wait, &shared));
    assert_ok(weft_wait(task, NULL));
    assert_ok(weft_spawn(&task, sleep_briefly, NULL));
    assert_ok(weft_wait(task, NULL));
    pthread_mutex_unlock(&hosts_lock);
    assert_ok(weft_semaphore_release(&longer.open, 1));
    while (stat_of("sched.tasks") > 0) weft_yield();
    assert_ok(weft_shutdown());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pinned_task_has_its_thread_to_itself),
        cmocka_unit_test(a_blocked_task_gives_up_its_core_and_waits_for_one),
        cmocka_unit_test(a_region_may_call_weft_and_is_never_interrupted),
        cmocka_unit_test(a_woken_task_leaves_a_waker_that_stays_busy),
        cmocka_unit_test(a_woken_task_leaves_a_blocked_waker_though_every_core_is_busy),
        cmocka_unit_test(the_holder_of_a_lock_gets_a_core_from_those_that_wait_for_it),
        cmocka_unit_test(running_out_of_threads_is_an_error_that_passes),
    };
    const struct CMUnitTest slow[] = {cmocka_unit_test(workers_that_were_added_end_when_unused)};
    return run_at_each_thread_count(tests) || cmocka_run_group_tests(slow, NULL, NULL);
}
