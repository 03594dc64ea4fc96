/* Register samples: finding where a running thread is, for a dump. The calling thread must be in
 * the safe state or not attached, so that a stop of the world cannot halt it while it has another
 * thread suspended. */
#pragma once
#include "sched/thread/thread.h"

/* Suspends the thread, with its registers in thread->sample.frame, until weft__sample_end or for a
 * second at most. False, and then no end is needed, if the thread has left the running state or did
 * not answer within a second. */
bool weft__sample_begin(weft__thread *thread);
void weft__sample_end(weft__thread *thread);

/* The frame at which a thread is blocked in the kernel, found without disturbing the thread. All
 * zero if it is not blocked. */
weft__frame weft__sample_sleeping(const weft__thread *thread);
