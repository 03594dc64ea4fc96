/* Large objects: runs of whole pages. */
#pragma once
#include "gc/heap/space.h"

/* NULL at the heap's limit. The caller has entered. */
void *weft__large_alloc(size_t size, weft_gc_type type);
void weft__large_free(weft__page *first);

/* In a pause, for a large object that is dead: no collection reuses its pages, until they are given
 * to weft__large_free. */
weft__page *weft__large_keep(void *object);

/* Cuts a live object down to its first page, and returns the rest of its memory to the system. */
void weft__large_truncate(void *object);
