/* The marking loop, which one marker runs on its own mark stack. */
#pragma once
#include "gc/mark/tracer.h"

/* Marks the targets of a range's pointers at once, and queues them for scanning. */
void weft__tracer_scan(weft_gc_tracer *self, weft__words words);

/* Empties the private stack. It calls `between_batches` every so often, which may spill. */
void weft__tracer_drain(weft_gc_tracer *self, void (*between_batches)(weft_gc_tracer *self));
