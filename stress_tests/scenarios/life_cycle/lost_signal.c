/* A thread sends one signal at a time, at a random moment around the start of a task's wait. No
 * later signal follows to hide a lost wake-up, so that shows as a hang. */
#include "stress_tests/harness/stress.h"
#include <signal.h>
#include <unistd.h>

enum { SIGNALS = 50 };

static weft_semaphore ready; /* the task is about to wait */

static void *take_all(void *signals) {
    for (int count = 0; count < SIGNALS; count++) {
        stress_ok(weft_semaphore_release(&ready, 1));
        stress_ok(weft_signals_wait(signals, NULL));
    }
    stress_check(weft_signals_wait_until(signals, NULL, 0) == WEFT_ETIMEDOUT,
                 "a signal came twice");
    return NULL;
}

static void run(uint64_t seed) {
    weft_signals *signals;
    weft_task *task;
    stress_ok(weft_signals_new(&signals, (int[]){SIGUSR1}, 1));
    stress_ok(weft_spawn(&task, take_all, signals));
    for (int count = 0; count < SIGNALS; count++) {
        stress_ok(weft_semaphore_acquire(&ready));
        stress_spin(stress_below(&seed, 20000));
        kill(getpid(), SIGUSR1);
    }
    stress_ok(weft_wait(task, NULL));
    weft_signals_free(signals);
}

STRESS_SCENARIO(.name = "lost-signal", .round = run,
                .summary = "a signal that comes as a wait begins still ends that wait")
