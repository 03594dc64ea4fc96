/* Trimming: returning to the system the memory that tasks no longer use. The service thread runs a
 * trim a few seconds after one is asked for, and none while nothing changes. */
#pragma once
#include "sched/thread/thread.h"

/* For the service thread: does a fraction of a millisecond of a trim, and starts one if none is
 * under way. False once that trim is complete. */
bool weft__trim_step(void);
bool weft__trim_is_under_way(void);

/* Trims the stacks now, on any thread. */
void weft__trim_stacks(void);

/* Trims the stacks and the task records now. The service thread must have ended. */
void weft__trim_all(void);

/* A thread releases its caches of stacks and records while it sleeps or is detached, so that a trim
 * can empty them. It must reacquire them before it uses them again. */
void weft__trim_release_caches(weft__thread *thread);
void weft__trim_reacquire_caches(weft__thread *thread);

/* For a task that has just been suspended while `wait.is_trim_candidate` was false: has the next
 * trims look at it. */
void weft__trim_add_candidate(weft_task *task);
