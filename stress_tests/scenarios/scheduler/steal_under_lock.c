/* Jobs and loop iterations take one lock, and while they hold it they fork and join work of their
 * own. Their siblings want the same lock, and are ready to be stolen. A join that ran a sibling
 * while it waited would deadlock. */
#include "stress_tests/harness/stress.h"
#include <pthread.h>
#include <stdatomic.h>

enum { SIBLINGS = 8, PIECES = 6 };

static weft_mutex task_mutex;
static pthread_mutex_t thread_mutex = PTHREAD_MUTEX_INITIALIZER;
static bool uses_thread_mutex;
static long entries; /* under the lock */
static atomic_long pieces;

typedef struct call {
    weft_job job;
    void (*fn)(uint64_t seed);
    uint64_t seed;
} call;

static void call_as_job(weft_task *self, weft_job *job) {
    (void)self;
    ((call *)job)->fn(((call *)job)->seed);
}

static int call_in_loop(int64_t begin, int64_t end, void *arg) {
    const call *each = arg;
    for (int64_t index = begin; index < end; index++) each->fn(each->seed + index);
    return 0;
}

/* Calls fn count times, by forks or by a loop. */
static void in_parallel(int count, void (*fn)(uint64_t seed), uint64_t seed) {
    call calls[SIBLINGS];
    for (int index = 0; index < count; index++)
        calls[index] = (call){.fn = fn, .seed = stress_random(&seed)};
    if (stress_below(&seed, 2)) {
        weft_loop_options options = stress_any_schedule(&seed);
        stress_ok(weft_for_with(0, count, call_in_loop, calls, &options));
    } else {
        weft_task *self = weft_self();
        for (int index = 0; index < count; index++) weft_fork(self, &calls[index].job, call_as_job);
        for (int index = count - 1; index >= 0; index--) weft_join(self, &calls[index].job);
    }
}

/* Some pieces sleep, so that the join finds them stolen and unfinished. */
static void do_piece(uint64_t seed) {
    if (stress_below(&seed, 4) == 0) stress_ok(weft_sleep(stress_below(&seed, 50000)));
    stress_spin(stress_below(&seed, 10000));
    pieces++;
}

static void lock_thread_mutex(void *mutex) { pthread_mutex_lock(mutex); }

static void work_under_lock(uint64_t seed) {
    if (uses_thread_mutex) {
        stress_ok(weft_pin());
        stress_ok(weft_blocking(lock_thread_mutex, &thread_mutex));
    } else {
        weft_mutex_lock(&task_mutex);
    }
    long earlier = entries;
    in_parallel(PIECES, do_piece, seed);
    entries = earlier + 1;
    stress_check(pieces == entries * PIECES, "%ld pieces after %ld entries", pieces, entries);
    if (uses_thread_mutex) {
        pthread_mutex_unlock(&thread_mutex);
        weft_unpin();
    } else {
        stress_ok(weft_mutex_unlock(&task_mutex));
    }
}

static void *contend(void *seed) {
    in_parallel(SIBLINGS, work_under_lock, (uintptr_t)seed);
    return NULL;
}

static void run(uint64_t seed) {
    pieces = entries = 0;
    uses_thread_mutex = stress_below(&seed, 2);
    weft_task *other;
    stress_ok(weft_spawn(&other, contend, (void *)stress_random(&seed)));
    contend((void *)stress_random(&seed));
    stress_ok(weft_wait(other, NULL));
    stress_check(entries == 2 * SIBLINGS, "%ld of %d got the lock", entries, 2 * SIBLINGS);
}

STRESS_SCENARIO(.name = "steal-under-lock", .round = run,
                .summary = "a join under a lock runs no work that wants the lock")
