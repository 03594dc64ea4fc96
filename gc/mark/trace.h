/* Scanning described objects: those whose type has a layout or a trace function. */
#pragma once
#include "gc/mark/tracer.h"

/* Scans the words [begin, end) of one object. A trace function scans the whole object. */
void weft__tracer_scan_described(weft_gc_tracer *self, const weft__word *begin,
                                 const weft__word *end);
