/* Pages in use: size classes, partial lists, sweeping and reclaiming. */
#pragma once
#include "base/runtime/setting.h"
#include "gc/heap/space.h"

extern uint8_t weft__size_classes[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1]; /* by granules */
extern uint32_t weft__slot_sizes[WEFT__SIZE_CLASSES];

static inline unsigned weft__size_class(size_t size) {
    return weft__size_classes[(size + WEFT__GRANULE - 1) / WEFT__GRANULE];
}

void weft__size_classes_init(void);

/* Sets a taken page's type and slot size. Above WEFT__LARGEST_SMALL, the page becomes the head of a
 * large object. */
void weft__page_format(weft__page *page, weft_gc_type type, size_t slot_size);

/* In a critical section: removes a page from the partial list, or gives NULL. The caller must sweep
 * the page, and may find it full. */
weft__page *weft__partial_list_pop(weft_gc_type type, unsigned size_class);

/* Frees the slots that lack the current mark, and returns the number of free slots. */
size_t weft__page_sweep(weft__page *page);

/* In a pause, after marking: frees each page that has no survivor, and puts the other small-object
 * pages on their partial lists. A young collection visits only pages with `has_young`. */
void weft__pages_reclaim(bool full);

extern weft__setting weft__poison; /* on by default in checked and AddressSanitizer builds */

/* In a pause, after marking: overwrites the page's dead objects, so that a later use shows. */
void weft__page_poison_dead(const weft__page *page);
