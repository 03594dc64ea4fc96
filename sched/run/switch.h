/* Passing a worker from one task to the next. All of it is in a critical section, which each task
 * ends as it is switched in and begins again as it switches out. */
#pragma once
#include "sched/thread/thread.h"

/* On the worker's own stack: runs the task, and those that follow straight on from it. Returns the
 * work that is to come next, if that is already known. */
weft__runnable *weft__switch_in(weft__thread *worker, weft_task *task);

/* On a task. A suspended one is published as such only once its stack has been left. A yielding one
 * is left in the worker's `yielded`. */
void weft__switch_suspend(weft_task *self);
void weft__switch_yield(weft_task *self);

/* For coroutines: a stack that is ready to be switched to, or NULL; and making one ready again. */
weft__stack *weft__switch_reserve(weft__thread *thread, size_t size);
void weft__switch_restart(weft__stack *stack);
