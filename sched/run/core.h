/* Cores. A core is a permit to run tasks and loops, and the "threads" setting says how many there
 * are. Unlike Go's Ps, cores are only a count: every thread has its own deque, so nothing is handed
 * over when a thread blocks.
 *
 * A worker holds a core while it runs a task or searches for one. A pinned task that wakes up
 * queues for a core. Three kinds of caller seize a core without waiting, even if none is free, and
 * a worker then gives its core up: a plain thread that starts a loop, an interactive task that is
 * pinned or is the only one running, and a Weft call from inside a blocking region.
 *
 * No wake-up is lost, because all of these accesses are seq_cst and:
 *
 *  1. whoever queues work then reads the counts, and wakes a worker if a core is free and no worker
 *     is searching;
 *  2. whoever frees a core or stops searching changes the counts, then looks at every queue, and
 *     acts as in 1.
 *
 * A thread sleeps on its parker, a futex word in its record. Unless a comment says otherwise, a
 * function that takes a thread runs on that thread. Attached callers must be in a critical
 * section. */
#pragma once
#include "sched/thread/thread.h"

void weft__cores_set(int count);
int weft__cores(void);
bool weft__cores_free(void);
int weft__cores_idle(void); /* how many are free or searching; only a hint */
bool weft__cores_searched(void);
bool weft__core_queued(void); /* whether a pinned task waits for one */

/* Step 1 above: call it after queuing work. */
void weft__cores_notify(void);

/* Wakes a worker for a free core even if another is searching. Each thief of a large job calls it,
 * so the number of thieves doubles in each round. */
void weft__cores_recruit(void);

/* Takes a core even if none is free. */
void weft__core_seize(weft__thread *thread);
void weft__core_release(weft__thread *thread);

/* From the monitor: frees the core of a thread that is blocked. */
void weft__core_reclaim(void);

/* Gives cores to the pinned tasks that queue for one, exceeding the limit by up to `extra`. */
void weft__cores_lend(int extra);

/* From any thread: wakes a parked thread. If `needs_core`, the thread wakes only once it has a
 * core. */
void weft__core_unpark(weft__thread *thread, bool needs_core);

/* Sleeps, in the SAFE state, until weft__core_unpark. The first form gives false if the deadline or
 * weft__core_interrupt_park came first. The second ignores both. */
bool weft__core_park_until(weft__thread *thread, uint64_t deadline);
void weft__core_park(weft__thread *thread);

/* Makes weft__core_park_until return false. Any thread or signal handler may call it. */
void weft__core_interrupt_park(weft__thread *thread);

/* Queues for a core, and waits for it. */
void weft__core_regain(weft__thread *thread);

/* ---- For workers. ---- */

/* Whether the caller should give its core up, because a pinned task queues for one or too many are
 * taken. */
bool weft__core_wanted(void);

/* Whether more cores are taken than exist, because a caller has seized one. */
bool weft__cores_oversubscribed(void);

void weft__core_search_begin(void);
void weft__core_search_end(void);

/* Ends the search and gives the core up, if the worker has one, and sleeps. True when it is woken
 * to search with a core, and false when it is to end. */
bool weft__core_go_idle(weft__thread *worker);

/* From another thread: wakes the worker if it is idle, even if no core is free. */
void weft__core_wake_worker(weft__thread *worker);

/* Whether there is work and a free core, but no idle worker to take them. */
bool weft__cores_lack_worker(void);

/* From another thread: tells the worker to exit, if it has been idle ever since the previous
 * call. */
bool weft__core_dismiss_if_unused(weft__thread *worker);

/* While closed, workers exit instead of going idle. */
void weft__cores_close(bool closed);

/* ---- For pauses. ---- */

/* How many threads can usefully share a pause's work. */
int weft__cores_for_help(void);

/* In a pause: has stopped threads and idle workers call fn, up to one for each core besides the
 * caller's. */
void weft__recruit_helpers(void (*fn)(void *arg), void *arg);
