/* Large objects: runs of whole pages. */
#pragma once
#include "gc/space.h"

/* NULL at the heap's limit. The caller has entered. */
void *weft__large_alloc(size_t size, weft_gc_type type);
void weft__large_free(weft__page *first);
