/* The host's hooks. The collector holds their lock from before a collection until after it. */
#pragma once
#include <weft/object.h>

void weft__hooks_lock_and_call_before(const weft_gc_event *event);
void weft__hooks_trace_roots(weft_gc_tracer *tracer);
void weft__hooks_call_after_and_unlock(const weft_gc_event *event);
