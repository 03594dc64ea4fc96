/* The run queues. Runnable work waits in one of four places:
 *
 *  - a thread's deque, which its owner uses newest first, and other workers steal from oldest
 * first;
 *  - a worker's run-next slot, for the task that the worker woke last;
 *  - the shared queue, first in first out, for work from unattached threads and for yielded tasks;
 *  - the interactive queue, also shared, which is served first.
 *
 * A thread argument is the caller's own thread. Attached callers must be in a critical section.
 * Every function that adds work also wakes a worker or arms the monitor, if that is needed. */
#pragma once
#include "sched/thread/thread.h"

/* On the caller's deque, or the shared queue if thread is NULL or the deque is full. */
void weft__queue_push(weft__thread *thread, weft__runnable *work);

/* Puts the task in the worker's run-next slot, and any task that was there on its deque. */
void weft__queue_push_run_next(weft__thread *worker, weft_task *task);

/* Moves the task in the run-next slot to the deque, before the worker blocks or gives up its
 * core. */
void weft__queue_flush_run_next(weft__thread *worker);

/* The next work from the worker's own queues or the two shared ones, or NULL. */
weft__runnable *weft__queue_take(weft__thread *worker);

/* An interactive task, but only if none is running. */
weft__runnable *weft__queue_take_starved(void);

/* Adds `change` to the count of running interactive tasks. Taking one from its queue has already
 * added 1. */
void weft__queues_add_interactive(int change);
static inline void weft__queue_count_interactive(const weft_task *task, int change) {
    if (weft__unlikely(task->work.is_interactive)) weft__queues_add_interactive(change);
}

bool weft__queues_starve_interactive(void);         /* one is queued, and none is running */
bool weft__queue_runs_alone(const weft_task *task); /* no other interactive task is running */

/* Tries once to steal from each other thread, nearest in the machine's topology first. */
weft__runnable *weft__queue_steal(weft__thread *thief);

/* Steals the task in the victim's run-next slot, but only if an earlier call saw it there at least
 * this many ticks ago. The victim usually runs it sooner. */
enum { WEFT__RUN_NEXT_STEAL_DELAY = 5000 };
weft_task *weft__queue_steal_run_next(weft__thread *victim);

bool weft__queues_have_work(void); /* not counting the run-next slots */
bool weft__queues_have_run_next(void);
