/* One function uses everything that Weft finds through a thread-local, before and after waits that
 * may move the task to another thread. A compiler that cached a thread-local's address across a
 * wait would break it. The lto steps of .ci/run let the compiler inline the library into that
 * function. */
#include "stress_tests/harness/stress.h"
#include <stdlib.h>
#include <unistd.h>

enum { TASKS = 16, STEPS = 100 };

static const weft_local key;
static weft_mutex mutex;
static long moves; /* under the mutex */

static void *wander(void *seed) {
    uint64_t random = (uintptr_t)seed;
    weft_task *self = weft_self();
    for (int step = 0; step < STEPS; step++) {
        long mark = (long)stress_random(&random), *before = weft_gc_alloc(sizeof *before);
        stress_check(before, "allocation failed: %s", weft_last_error());
        *before = mark;
        stress_ok(weft_local_set(&key, before));
        weft_fail(WEFT_EINVAL, "%ld", mark);
        pid_t thread = gettid();

        if (stress_below(&random, 4) == 0) stress_ok(weft_sleep(stress_below(&random, 20000)));
        weft_mutex_lock(&mutex);
        weft_yield();
        moves += gettid() != thread;
        stress_ok(weft_mutex_unlock(&mutex));

        long *after = weft_gc_alloc(sizeof *after);
        stress_check(after && *after == 0 && *before == mark, "two tasks got the same object");
        *after = ~mark;
        stress_check(weft_self() == self, "the task became another");
        stress_check(weft_local_get(&key) == before, "the task has another's task-local");
        stress_check(strtol(weft_last_error(), NULL, 10) == mark, "the task has another's error");
        weft_cancel(self);
        stress_check(weft_canceled() && weft_cancel_clear(), "the task missed its cancellation");
    }
    return NULL;
}

/* With several threads, the round repeats until some task has changed thread. */
static void run(uint64_t seed) {
    do {
        weft_task *tasks[TASKS];
        for (int index = 0; index < TASKS; index++)
            stress_ok(weft_spawn(&tasks[index], wander, (void *)stress_random(&seed)));
        weft_gc_collect();
        for (int index = 0; index < TASKS; index++) stress_ok(weft_wait(tasks[index], NULL));
    } while (moves == 0 && stress_threads() > 1);
}

STRESS_SCENARIO(.name = "stale-tls", .round = run,
                .summary = "a task that moves to another thread is still itself")
