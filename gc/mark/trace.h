/* Scanning described objects: those whose type has a layout or a trace function. */
#pragma once
#include "gc/mark/table.h"
#include "gc/mark/tracer.h"

/* The addresses of the weak slots whose targets were unmarked when they were traced. */
extern weft__table weft__weak_slots;

/* Scans the words [begin, end) of one object. A trace function scans the whole object. */
void weft__tracer_scan_described(weft_gc_tracer *self, const weft__word *begin,
                                 const weft__word *end);
