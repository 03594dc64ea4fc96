/* Pages of small objects: their size classes, and sweeping them. A page belongs to one heap from
 * when it is acquired until a collection. Those with survivors then wait on their type's shelf. */
#pragma once
#include "atomics/spin.h"
#include "gc/heap/space.h"

enum { WEFT__LARGEST_SMALL = WEFT__PAGE / 2, WEFT__SIZE_CLASSES = 37 };

typedef struct weft__shelf {
    weft__spin lock;
    weft__page *first;
} weft__shelf;

extern uint8_t weft__size_classes[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1];
extern uint32_t weft__slot_sizes[WEFT__SIZE_CLASSES];

static inline unsigned weft__size_class(size_t size) {
    return weft__size_classes[(size + WEFT__GRANULE - 1) / WEFT__GRANULE];
}

void weft__size_classes_init(void);

/* Makes a free page one of that type, for slots of that size or for a large object. */
void weft__page_describe(weft__page *page, weft_gc_type type, size_t slot_size);

/* In a critical section: takes a page off the shelf, or gives NULL. */
weft__page *weft__page_unshelve(weft_gc_type type, unsigned size_class);

/* Frees the slots that the last collection did not mark, and counts the free ones. */
size_t weft__page_sweep(weft__page *page);

/* After marking: frees each page with nothing alive, and shelves the rest to be swept on demand. A
 * young collection does so only for pages that have been used since the last one. */
void weft__pages_reclaim(bool full);
