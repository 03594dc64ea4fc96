/* Where runnable work waits: each thread's deque, each worker's slot for the task that it woke
 * last, and two shared first-in first-out queues, one of them for interactive (urgent) tasks. A
 * thread argument is the caller's own. Attached callers are in a critical section. Whatever adds
 * work also finds someone to run it. */
#pragma once
#include "sched/thread/thread.h"

/* On the caller's deque, or the shared queue if thread is NULL or the deque is full. */
void weft__queue_push(weft__thread *thread, weft__runnable *work);

/* The task runs next on this worker, unless that takes so long that another steals it. */
void weft__queue_push_run_next(weft__thread *worker, weft_task *task);

/* Moves the task that was to run next to the deque, as the worker is about to stop. */
void weft__queue_flush_run_next(weft__thread *worker);

/* The next work from the worker's own queues or the shared one, or NULL. */
weft__runnable *weft__queue_take(weft__thread *worker);

/* An interactive task, but only if none is running. */
weft__runnable *weft__queue_take_starved(void);

/* Counts an interactive task as running or not. Taking it from its queue has counted it once. */
void weft__queues_add_interactive(int change);
static inline void weft__queue_count_interactive(const weft_task *task, int change) {
    if (weft__unlikely(task->work.is_interactive)) weft__queues_add_interactive(change);
}

bool weft__queues_starve_interactive(void);         /* one is ready, and none is running */
bool weft__queue_runs_alone(const weft_task *task); /* it is the only such task running */

/* One pass over the other threads, nearest first. */
weft__runnable *weft__queue_steal(weft__thread *thief);

/* The victim's woken task, if an earlier call saw it there that many ticks ago. */
enum { WEFT__RUN_NEXT_STEAL_DELAY = 5000 };
weft_task *weft__queue_steal_run_next(weft__thread *victim);

bool weft__queues_have_work(void); /* woken tasks aside */
bool weft__queues_have_run_next(void);
