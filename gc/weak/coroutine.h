/* Coroutines as collected objects. */
#pragma once
#include "base/runtime/setting.h"
#include <weft/object.h>

extern weft__setting weft__coroutine_stack_size;

void weft__coroutine_trace(weft_gc_tracer *tracer, void *object, size_t size);

/* In a pause, once all marking is over: takes back the stacks of those that have died. */
void weft__coroutines_forget_dead(void);

/* After a full collection. With no service thread, nobody else gives pooled stacks' memory back. */
void weft__coroutines_trim(void);
