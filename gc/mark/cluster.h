/* Scanning within one page. Objects that were allocated together lie together, and tend to point at
 * each other. So pointers within a page are followed at once, with no look-up of the page. The
 * objects that are reached that way are a cluster. Pointers that leave the page are pushed on the
 * mark stack as edges (drain.c). The page's `pointers` must not be 0. */
#pragma once
#include "gc/mark/tracer.h"

/* Scans a marked object and its cluster. Returns the cluster's bytes besides the object, negated if
 * they lie below it. */
intptr_t weft__cluster_scan(weft_gc_tracer *self, const weft__page *page, uintptr_t object);

/* Marks the page's grey objects, and scans them and their clusters. */
void weft__cluster_scan_grey(weft_gc_tracer *self, weft__page *page);
