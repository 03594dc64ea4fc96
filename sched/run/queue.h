/* The run queues. Work has one of four levels (weft__level), as in a multilevel feedback queue.
 * It waits in one of these places:
 *
 *  - a worker's run-next slot, for the task that the worker woke last;
 *  - a thread's deque for its level. Other workers steal the oldest entry. The owner takes the
 *    oldest woken task too, but the newest entry at the other levels;
 *  - the shared queue for its level, first in first out. It has the work of unattached threads,
 *    yielded tasks, and what a full deque cannot hold;
 *  - the interactive queue, also shared, which is served first and counts as the first level.
 *
 * A thread argument is the caller's own thread. Attached callers must be in a critical section.
 * Every function that adds work also wakes a worker or arms the monitor, if that is needed.
 * `levels` is how many levels to take from, as weft__core_levels gives it, and is at least 1. */
#pragma once
#include "sched/thread/thread.h"

/* On the caller's deque, or the shared queue if thread is NULL or the deque is full. */
void weft__queue_push(weft__thread *thread, weft__runnable *work, weft__level level);

/* Puts a woken task in the worker's run-next slot, and any task that was there on its deque. */
void weft__queue_push_run_next(weft__thread *worker, weft_task *task);

/* Moves the task in the run-next slot to the deque, before the worker blocks or gives up its
 * core. */
void weft__queue_flush_run_next(weft__thread *worker);

/* Moves all of the thread's work to the shared queues, before the thread detaches. */
void weft__queue_flush_all(weft__thread *thread);

/* Moves the offer to the level of busy tasks, if it is the newest in the thread's deque of offers.
 */
void weft__queue_promote_offer(weft__thread *thread, weft__runnable *offer);

/* The next work from the worker's own queues or the shared ones, or NULL. */
weft__runnable *weft__queue_take(weft__thread *worker, int levels);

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
weft__runnable *weft__queue_steal(weft__thread *thief, int levels);

/* Steals the task in the victim's run-next slot, but only if an earlier call saw it there at least
 * this many ticks ago. The victim usually runs it sooner. */
enum { WEFT__RUN_NEXT_STEAL_DELAY = 5000 };
weft_task *weft__queue_steal_run_next(weft__thread *victim);

/* Whether the thread's own deques have work. */
bool weft__queue_has_own_work(weft__thread *thread);

/* The first level that has work, or WEFT__LEVELS. Run-next slots do not count. */
int weft__queues_first_level(void);

/* A bit for each level that has work. Run-next slots count. */
unsigned weft__queues_waiting(void);

/* Whether more than about that many new tasks are queued. */
bool weft__queues_have_backlog(int64_t tasks);
