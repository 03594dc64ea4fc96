/* Finding the registers of a thread that is running, for a dump. The thread that asks is safe or
 * not attached, so no stop of the world catches it half-way. */
#pragma once
#include "sched/thread/thread.h"

/* Holds the thread still, with its registers in `interrupted`, until it is released. False if it
 * stopped running, or did not answer the stop signal in a second. */
bool weft__sample_begin(weft__thread *thread);
void weft__sample_end(weft__thread *thread);

/* Where a thread sleeps in the kernel, without disturbing it. All zero if it does not. */
weft__frame weft__sample_sleeping(const weft__thread *thread);
