/* The threads that run tasks. A worker starts out hidden: it blocks the host's signals, since a
 * program that only allocates does not know that it has threads. Before the worker's first task of
 * the host's, it is revealed: it gets the host's signal mask, which the task's children inherit. */
#pragma once
#include "base/runtime/setting.h"
#include "sched/thread/thread.h"

enum { WEFT__MOST_WORKERS = 16384 };

extern weft__setting weft__max_threads;

/* For the life cycle. On failure some may have started. */
int weft__workers_start(int wanted);
void weft__workers_stop(void);

/* Workers that are revealed from now on get the caller's signal mask, unless the caller is hidden.
 */
void weft__workers_inherit_from_caller(void);

/* On a hidden worker, outside critical sections. It also applies the "bind" setting. */
void weft__worker_reveal(weft__thread *worker);

/* Starts one more, if the limit and the system allow. Returns an errno. */
int weft__workers_add(void);

/* Says that static loops may use that many, before they can. Only those beyond end when unused. */
void weft__workers_keep(int wanted);
bool weft__workers_are_many(void); /* whether there are any such, or ending ones */

/* For the service: one step of a pass, which begins at 0 and ends the workers that have rested
 * since the last pass. Returns where the next step begins, or 0. */
int weft__workers_dismiss_some(int from);

/* A pinned task ties its worker up. That fails unless one is left, or can be had, for other tasks.
 */
int weft__workers_lock_one(bool quietly); /* quietly sets no cause */
void weft__workers_unlock_one(void);

int weft__workers_count(void);
weft__thread *weft__worker(int index); /* NULL if there is none */

/* On a worker, in worker_loop.c: finds and runs tasks until the worker is told to exit. */
void weft__run_worker(weft__thread *worker);
