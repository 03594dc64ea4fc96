/* Large objects, each in a span of whole pages. */
#pragma once
#include "gc/heap/space.h"

/* NULL at the heap's limit. The caller has called weft__enter. */
void *weft__large_alloc(size_t size, weft_gc_type type);

/* Changes the object's size within its span. Bytes past `size` are zeroed, except in data. */
void weft__large_resize(weft__page *first, size_t size);

/* Frees the object's pages at once, outside a pause. */
void weft__large_free(weft__page *first);

/* In a pause, for a dead object without pointers: keeps collections from reclaiming its pages.
 * Returns the head page, which the caller must later give to weft__large_free. */
weft__page *weft__large_exempt(void *object);

/* Cuts a live object down to its first page, and returns the rest of its memory to the system. */
void weft__large_truncate(void *object);
