/* The monitor is a periodic check on the service thread, like Go's sysmon. It ticks only while it
 * may be needed, so a short block or a quick hand-off wakes no thread. It has four duties:
 *
 *  - it reclaims the core of a thread that has stayed in a blocking region;
 *  - it queues a task that has stayed in the run-next slot of a busy worker;
 *  - it finds a thread to poll for I/O while the workers are too busy;
 *  - it keeps time slices.
 *
 * A slice is the time from a task's switch in to its next wait or yield. No task is ever stopped.
 * Instead, while work is waiting, the monitor lends an extra core in place of a task whose slice
 * has lasted, and the kernel shares the processors among the threads:
 *
 *   in its slice, the task has                    the lent core may run
 *   used 0.25 ms of processor time                woken tasks
 *   also run for 10 ms, while batch work waited   those, and batch work
 *   blocked in the kernel                         anything
 *
 * The 10 ms grow during a long batch; see slice_length_for.
 * The loan ends with the slice. Only blocked tasks make room for offers, so fork-join and loops
 * that only compute use no more processors than there are cores. */
#pragma once
#include "atomics/relaxed.h"
#include "base/runtime/setting.h"
#include "sched/thread/thread.h"

extern weft__setting weft__time_slices, weft__detect_blocking;

/* The most urgent level that the next tick is meant for, or WEFT__LEVELS if none is due. */
extern _Atomic int weft__monitor_armed_for;
void weft__monitor_arm_slowly(weft__level level);

/* Schedules a tick, soon enough for work of that level. Any thread may call it, after a seq_cst
 * store of what the tick must see. */
static inline void weft__monitor_arm(weft__level level) {
    if (weft__unlikely((int)level < weft__monitor_armed_for)) weft__monitor_arm_slowly(level);
}

/* A thread that holds a core calls these around a blocking call. The end is false if the core has
 * been reclaimed. */
void weft__monitor_block_begin(weft__thread *thread);
bool weft__monitor_block_end(weft__thread *thread);

/* ---- Slices. ---- */

void weft__slice_end_loan(weft__thread *thread, weft_task *task);

/* On the thread, in a critical section. `task` is the one that has run, or NULL if it will not
 * wait again or there was none. */
static inline void weft__slice_end(weft__thread *thread, weft_task *task) {
    weft__relaxed_store(&thread->core.slices, weft__relaxed_load(&thread->core.slices) + 1);
    if (weft__unlikely(thread->core.loan)) weft__slice_end_loan(thread, task);
}

/* Whether the thread's slice has run out while batch work was waiting. */
static inline bool weft__slice_has_expired(const weft__thread *thread) {
    return weft__relaxed_load(&thread->core.loan) == WEFT__LOAN_BATCH;
}

/* Also clears `busy_until` if that time has passed. */
weft__level weft__level_of_busy_task(weft_task *task);

/* For the waker of a task. A task that has kept a processor busy lately is no longer urgent. */
static inline weft__level weft__level_at_wake(weft_task *task) {
    return weft__unlikely(task->work.busy_until) ? weft__level_of_busy_task(task)
                                                 : WEFT__LEVEL_WOKEN;
}
