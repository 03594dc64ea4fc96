/* Finding out whether a thread is asleep in the kernel. Linux tells that only through a file, and
 * opening one would take a descriptor number from under the host. So the inspector, a thread with a
 * descriptor table of its own, answers these questions. It starts at the first one.
 *
 * Only the service thread asks. It never waits for an answer. */
#pragma once
#include "sched/thread/thread.h"

/* Before main: the inspector will call fn after each answer of WEFT__THREAD_ASLEEP. */
void weft__inspector_report_to(void (*fn)(void));

/* Takes the answer about the thread and returns true, if there is one. Otherwise it asks, unless it
 * has done so already. */
bool weft__inspect(weft__thread *thread, weft__os_thread_state *state);

/* Drops an answer that is out of date. */
void weft__inspection_discard(weft__thread *thread);

void weft__inspector_stop(void); /* after the service thread has ended */
