/* Switching a worker from one task to the next. A switch happens inside a critical section, which
 * the outgoing task begins and the incoming task ends. */
#pragma once
#include "sched/thread/thread.h"

/* On the worker's own stack: runs the task, and any tasks that it switches to directly. Returns an
 * offer that one of them took from a queue, or NULL. */
weft__runnable *weft__switch_in(weft__thread *worker, weft_task *task);

/* On a task's stack. Suspending returns after a wake-up. Yielding leaves the task in the worker's
 * `handover.yielded`, for the worker's loop to queue. */
void weft__switch_suspend(weft_task *self);
void weft__switch_yield(weft_task *self, bool only_gives_way);

/* For coroutines. Reserving gives a stack that is ready to be switched to, or NULL. Restarting
 * discards a stack's frames and makes it ready again. */
weft__stack *weft__switch_reserve(weft__thread *thread, size_t size);
void weft__switch_restart(weft__stack *stack);
