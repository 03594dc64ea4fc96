/* The stacks of coroutines, which are collected objects. */
#pragma once
#include "base/runtime/setting.h"
#include <weft/coroutine.h>
#include <weft/object.h>

extern weft__setting weft__coroutine_stack_size;

/* Gives a new coroutine a stack, or is false if none can be had. Sets *charged if the stack was
 * added to the bytes allocated, so that a collection may be due. The caller is attached. */
bool weft__coroutine_give_stack(weft_coroutine *coroutine, bool *charged);

/* The trace function of WEFT__COROUTINE_TYPE. */
void weft__coroutine_trace(weft_gc_tracer *tracer, void *object, size_t size);

/* In a pause, after all marking: returns the stacks of dead coroutines to the scheduler's pool. */
void weft__coroutines_forget_dead(bool full);

/* After a full collection: returns pooled stacks' memory to the system. It does so only while the
 * scheduler is not running, since otherwise the service thread does. */
void weft__coroutines_trim(void);
