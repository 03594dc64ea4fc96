/* Pages of small objects: their size classes, and sweeping them. A page belongs to one heap from
 * when it is acquired until the next collection. */
#pragma once
#include "gc/space.h"

enum { WEFT__LARGEST_SMALL = WEFT__PAGE / 2, WEFT__SIZE_CLASSES = 33 };

extern uint8_t weft__size_classes[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1];

static inline unsigned weft__size_class(size_t size) {
    return weft__size_classes[(size + WEFT__GRANULE - 1) / WEFT__GRANULE];
}

void weft__size_classes_init(void);

/* In a critical section: a swept page, which may have no free slot. NULL at the heap's limit. */
weft__page *weft__page_acquire(weft__object_kind kind, unsigned size_class);

/* Before a pause: sweeps what the heaps have not, so that marking meets no dead object. */
void weft__pages_finish_sweep(void);

/* After marking: frees each page with nothing alive, and leaves the rest to be swept on demand. */
void weft__pages_reclaim(void);
