/* Sleepers on Windows. Suspending a thread disturbs none of its calls, so a quiet stop may
 * interrupt any thread, and need not hold it. */
#include "sched/thread/interrupt.h"
#include "sched/thread/sleeper.h"

bool weft__sleeper_detect(const weft__thread *thread) {
    (void)thread;
    return weft__stop_signal.value;
}

bool weft__sleeper_hold(const weft__thread *thread) { return weft__sleeper_detect(thread); }
void weft__sleepers_release(void) {}
void weft__sleepers_end(void) {}
