/* The threads that run tasks. */
#pragma once
#include "base/setting.h"
#include "sched/thread.h"

enum { WEFT__MOST_WORKERS = 16384 };

extern weft__setting weft__max_threads;

/* For the life cycle. Workers get the caller's signal mask, but for faults. On failure some may
 * have started. */
int weft__workers_start(int wanted);
void weft__workers_stop(void);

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
int weft__workers_tie(bool quietly); /* quietly sets no cause */
void weft__workers_untie(void);

int weft__workers_count(void);
weft__thread *weft__worker(int index); /* NULL if there is none */
