/* Conditions, read-write locks, semaphores and once. */
#include "tests/sched/everywhere.h"

enum { ALL = TASKS + THREADS };

typedef struct barrier {
    weft_mutex mutex;
    weft_cond all_here, token_free;
    int waiting, generation, passes;
    bool token_taken;
} barrier;

static void *pass_barrier_and_token(void *arg) {
    barrier *shared = arg;
    int error = 0;
    weft_mutex_lock(&shared->mutex);
    for (int round = 0; round < 50; round++) {
        if (++shared->waiting == ALL) {
            shared->waiting = 0;
            shared->generation++;
            weft_cond_broadcast(&shared->all_here);
        }
        while (shared->generation == round)
            error |= weft_cond_wait(&shared->all_here, &shared->mutex);
        while (shared->token_taken) error |= weft_cond_wait(&shared->token_free, &shared->mutex);
        shared->token_taken = true;
        weft_mutex_unlock(&shared->mutex);
        shared->passes++;
        weft_yield();
        weft_mutex_lock(&shared->mutex);
        shared->token_taken = false;
        weft_cond_signal(&shared->token_free);
    }
    weft_mutex_unlock(&shared->mutex);
    return as_pointer(error);
}

static void a_condition_loses_no_signal(void **state) {
    (void)state;
    barrier shared = {0};
    run_everywhere(pass_barrier_and_token, &shared);
    assert_int_equal(shared.passes, 50 * ALL);
    assert_fails(weft_cond_wait(&shared.all_here, &shared.mutex), WEFT_EINVAL, "not locked");
    assert_ok(weft_mutex_lock_until(&shared.mutex, 0));
    assert_fails(weft_cond_wait_until(&shared.all_here, &shared.mutex, weft_now() + 1000),
                 WEFT_ETIMEDOUT, "condition");
    assert_fails(weft_mutex_lock_until(&shared.mutex, 0), WEFT_ETIMEDOUT, "mutex");
    assert_ok(weft_mutex_unlock(&shared.mutex));
}

typedef struct pair {
    weft_rwlock lock;
    long first, second;
    atomic_long writes;
} pair;

static void *read_and_write(void *arg) {
    pair *shared = arg;
    bool torn = false;
    for (int round = 0; round < 300; round++) {
        bool writes = round % 5 == 0;
        if (round % 3 == 0) {
            uint64_t deadline = weft_now() + 20000;
            if ((writes ? weft_rwlock_write_until : weft_rwlock_read_until)(&shared->lock,
                                                                            deadline))
                continue;
        } else {
            (writes ? weft_rwlock_write : weft_rwlock_read)(&shared->lock);
        }
        long first = writes ? ++shared->first : shared->first;
        if (round % 4 == 0) weft_yield();
        torn |= first != (writes ? ++shared->second : shared->second);
        shared->writes += writes;
        torn |= weft_rwlock_unlock(&shared->lock) != 0;
    }
    return as_pointer(torn);
}

static void readers_share_and_writers_do_not(void **state) {
    (void)state;
    pair shared = {0};
    run_everywhere(read_and_write, &shared);
    assert_int_equal(shared.first, shared.writes);
    assert_ok(weft_rwlock_read_until(&shared.lock, 0));
    assert_fails(weft_rwlock_write_until(&shared.lock, 0), WEFT_ETIMEDOUT, "read-write lock");
    assert_ok(weft_rwlock_read_until(&shared.lock, 0));
    assert_ok(weft_rwlock_unlock(&shared.lock));
    assert_ok(weft_rwlock_unlock(&shared.lock));
    assert_fails(weft_rwlock_unlock(&shared.lock), WEFT_EINVAL, "not locked");
}

typedef struct room {
    weft_semaphore seats;
    atomic_int seated;
} room;

static void *take_a_seat(void *arg) {
    room *shared = arg;
    int error = 0;
    for (int round = 0; round < 200 && !error; round++) {
        if (round % 2 ? weft_semaphore_acquire(&shared->seats)
                      : weft_semaphore_acquire_until(&shared->seats, weft_now() + 10000))
            continue;
        error = ++shared->seated > 3;
        weft_yield();
        shared->seated--;
        error |= weft_semaphore_release(&shared->seats, 1);
    }
    return as_pointer(error);
}

static void a_semaphore_keeps_its_count(void **state) {
    (void)state;
    room shared = {0};
    assert_ok(weft_semaphore_release(&shared.seats, 3));
    run_everywhere(take_a_seat, &shared);
    assert_fails(weft_semaphore_release(&shared.seats, INT32_MAX), WEFT_EINVAL, "at most");
    for (int seat = 0; seat < 3; seat++) assert_ok(weft_semaphore_acquire_until(&shared.seats, 0));
    assert_int_equal(weft_semaphore_acquire_until(&shared.seats, 0), WEFT_ETIMEDOUT);
}

typedef struct setup {
    weft_once once;
    int calls;
    atomic_int failures;
} setup;

static int succeed_the_third_time(void *arg) {
    setup *shared = arg;
    weft_sleep(100000);
    if (weft_once_run(&shared->once, succeed_the_third_time, arg) != WEFT_EBUSY) return 1;
    return ++shared->calls < 3 ? WEFT_EIO : 0;
}

static void *set_up(void *arg) {
    setup *shared = arg;
    int error = weft_once_run(&shared->once, succeed_the_third_time, arg);
    shared->failures += error == WEFT_EIO;
    return as_pointer(error != WEFT_EIO && (error || shared->calls != 3));
}

static void once_is_tried_until_it_succeeds(void **state) {
    (void)state;
    setup shared = {0};
    run_everywhere(set_up, &shared);
    assert_int_equal(shared.calls, 3);
    assert_int_equal(shared.failures, 2);
}

enum { MUTEX, RWLOCK, SEMAPHORE, KINDS };

typedef struct prize {
    int kind;
    weft_mutex mutex;
    weft_rwlock rwlock;
    weft_semaphore semaphore;
    int holders;
    atomic_bool stop;
} prize;

static int hold_briefly(prize *shared, uint64_t deadline) {
    int kind = shared->kind;
    int error = kind == MUTEX    ? weft_mutex_lock_until(&shared->mutex, deadline)
                : kind == RWLOCK ? weft_rwlock_write_until(&shared->rwlock, deadline)
                                 : weft_semaphore_acquire_until(&shared->semaphore, deadline);
    if (error) return error;
    if (shared->holders++) abort();
    weft_sleep(MILLISECOND / 4);
    shared->holders--;
    return kind == MUTEX    ? weft_mutex_unlock(&shared->mutex)
           : kind == RWLOCK ? weft_rwlock_unlock(&shared->rwlock)
                            : weft_semaphore_release(&shared->semaphore, 1);
}

static void *hold_again_and_again(void *arg) {
    prize *shared = arg;
    int error = 0;
    while (!error && !shared->stop)
        error = weft_canceled() ? WEFT_ECANCELED : hold_briefly(shared, WEFT_FOREVER);
    return as_pointer(error);
}

/* Some of the deadlines pass while a turn is being kept. */
static void *give_up_and_then_insist(void *shared) {
    for (uint64_t step = 0; step < 30; step++)
        hold_briefly(shared, weft_now() + step * MILLISECOND / 8);
    return as_pointer(hold_briefly(shared, weft_now() + 20000 * MILLISECOND));
}

static void no_waiter_starves(void **state) {
    (void)state;
    for (int kind = 0; kind < KINDS; kind++) {
        prize shared = {kind};
        assert_ok(weft_semaphore_release(&shared.semaphore, 1));
        weft_task *hog, *rival;
        void *error;
        assert_ok(weft_spawn(&hog, hold_again_and_again, &shared));
        assert_ok(weft_spawn(&rival, hold_again_and_again, &shared));
        run_everywhere(give_up_and_then_insist, &shared);
        weft_cancel(rival);
        assert_ok(weft_wait(rival, &error));
        assert_int_equal((intptr_t)error, WEFT_ECANCELED);
        shared.stop = true;
        assert_ok(weft_wait(hog, &error));
        assert_null(error);
        assert_ok(hold_briefly(&shared, 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_condition_loses_no_signal),
        cmocka_unit_test(readers_share_and_writers_do_not),
        cmocka_unit_test(a_semaphore_keeps_its_count),
        cmocka_unit_test(once_is_tried_until_it_succeeds),
        cmocka_unit_test(no_waiter_starves),
    };
    return run_at_each_thread_count(tests);
}
