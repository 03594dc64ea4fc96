/* Cores: the right to run Weft's work, of which there are "threads". They are counted, not owned,
 * since every thread has a deque of its own.
 *
 * A worker has a core while it runs or searches. A plain thread has one inside a loop: it takes it
 * without waiting, and a worker gives way. A pinned task that wakes queues for one. An interactive
 * task takes one as a plain thread does, if it is pinned or no other is running. So does a Weft
 * call from inside a blocking region.
 *
 * No wake-up is lost, because all of this is seq_cst and:
 *  1. whoever queues work then reads the counts, and wakes a worker if a core is free and nobody
 *     is searching;
 *  2. whoever frees a core or stops searching changes the counts, then looks at every queue and
 *     acts as in 1.
 *
 * All functions that take a thread run on it. Attached callers are in a critical section. */
#pragma once
#include "sched/thread/thread.h"

void weft__cores_set(int count);
int weft__cores(void);
bool weft__cores_free(void);
int weft__cores_idle(void); /* free, or searching; only a hint */
bool weft__cores_searched(void);
bool weft__core_queued(void); /* whether a pinned task waits for one */

/* Step 1. */
void weft__cores_notify(void);

/* Wakes a worker for a free core even if another is searching, so that help grows by doubling. */
void weft__cores_recruit(void);

/* Takes a core even if none is free. */
void weft__core_seize(weft__thread *thread);
void weft__core_release(weft__thread *thread);

/* Frees the core of a thread that has blocked. */
void weft__core_reclaim(void);

/* Serves the pinned tasks that queue for a core as if there were that many more. */
void weft__cores_lend(int extra);

/* Rings the bell of a waiting thread, once a core has been found for it if it had one. */
void weft__core_unpark(weft__thread *thread, bool needs_core);

/* Sleeps, safe, until the thread's bell is rung. False if the deadline or a disturbance came first,
 * which the second form ignores. */
bool weft__core_park_until(weft__thread *thread, uint64_t deadline);
void weft__core_park(weft__thread *thread);

/* From anywhere, also a signal handler. */
void weft__core_interrupt_park(weft__thread *thread);

/* Queues for a core, and waits for it. */
void weft__core_regain(weft__thread *thread);

/* ---- For workers. ---- */

/* Whether another thread should have the caller's core. */
bool weft__core_wanted(void);

/* Whether more are taken than there are, since a caller seized one. */
bool weft__cores_overdrawn(void);

void weft__core_search_begin(void);
void weft__core_search_end(void);

/* Ends the search and gives the core up, if the worker has one, and sleeps. True when it is woken
 * to search with a core, and false when it is to end. */
bool weft__core_go_idle(weft__thread *worker);

/* From another thread: wakes that worker if it is resting, even if no core is free. */
void weft__core_wake_worker(weft__thread *worker);

/* Whether there is work and a free core, but no idle worker to take them. */
bool weft__cores_lack_worker(void);

/* From another thread: has the worker end, if it has rested ever since the last such call. */
bool weft__core_dismiss_if_unused(weft__thread *worker);

/* While set, workers end instead of resting. */
void weft__cores_close(bool closed);

/* ---- For pauses. ---- */

/* How many threads can usefully share a pause's work. */
int weft__cores_for_help(void);

/* In a pause: has stopped threads and idle workers call fn, as many as there are other cores. */
void weft__recruit_helpers(void (*fn)(void *arg), void *arg);
