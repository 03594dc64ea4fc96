/* Size classes, shelves and sweeping. */
#include "gc/heap/page.h"
#include "gc/debug/verify.h"
#include "gc/heap/type.h"

uint8_t weft__size_classes[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1];
uint32_t weft__slot_sizes[WEFT__SIZE_CLASSES];

/* Every multiple of 16 that the inline form serves, and then four classes to each doubling, each as
 * large as it can be without losing a slot. */
void weft__size_classes_init(void) {
    size_t size = 0, granules = 0;
    for (unsigned size_class = 0; size < WEFT__LARGEST_SMALL; size_class++) {
        if (size < WEFT_GC_LARGEST_INLINE) {
            size += WEFT__GRANULE;
        } else {
            size_t step = ((size_t)1 << (63 - __builtin_clzl(size))) / 4;
            size = WEFT__PAGE / (WEFT__PAGE / (size / step * step + step)) / WEFT__GRANULE *
                   WEFT__GRANULE;
        }
        weft__slot_sizes[size_class] = (uint32_t)size;
        while (granules * WEFT__GRANULE <= size)
            weft__size_classes[granules++] = (uint8_t)size_class;
    }
}

void weft__page_describe(weft__page *page, weft_gc_type type, size_t slot_size) {
    const weft__type *record = weft__types[type];
    const weft_gc_layout *head = &record->described.head;
    bool small = slot_size <= WEFT__LARGEST_SMALL;
    /* The commonest layout of all needs no bitmap. */
    bool only_pointers = slot_size == head->words * sizeof(void *) &&
                         __builtin_popcountll(head->pointers) == (int)head->words;
    page->use = small ? WEFT__PAGE_SMALL : WEFT__PAGE_LARGE;
    page->type = (uint16_t)type;
    page->scan = only_pointers ? WEFT__SCAN_EVERY_WORD : record->scan;
    page->slot_size = slot_size;
    page->reciprocal = small ? UINT32_MAX / (uint32_t)slot_size + 1 : 0;
}

weft__page *weft__page_unshelve(weft_gc_type type, unsigned size_class) {
    weft__shelf *shelf = &weft__types[type]->shelves[size_class];
    weft__spin_lock(&shelf->lock);
    weft__page *page = shelf->first;
    if (page) shelf->first = page->next;
    weft__spin_unlock(&shelf->lock);
    return page;
}

size_t weft__page_sweep(weft__page *page) {
    typedef uint8_t bytes __attribute__((vector_size(16), may_alias));
    uint8_t *states = weft__page_states(page), mark = weft__space.mark;
    size_t slots = weft__page_slots(page), live = 0;
    bytes counts = {0}; /* no lane can pass 128 */
    for (size_t slot = 0; slot < slots; slot += sizeof(bytes)) {
        bytes *some = (bytes *)&states[slot], alive = (bytes)(*some == mark);
        *some &= alive;
        counts -= alive;
    }
    for (size_t lane = 0; lane < sizeof(bytes); lane++) live += counts[lane];
    page->unswept = false;
    return slots - live;
}

static void reclaim(weft__page *page, bool sweeps) {
    bool poisons = weft__relaxed_load(&weft__poison.value);
    if (poisons) weft__poison_dead(page);
    page->used = false;
    page->has_old = weft__relaxed_load(&page->marked);
    if (!page->has_old) {
        weft__space_give(page, weft__page_span(page));
    } else if (page->use == WEFT__PAGE_SMALL) {
        page->unswept = true;
        if (sweeps || poisons) weft__page_sweep(page);
        weft__shelf *shelf = &weft__types[page->type]->shelves[weft__size_class(page->slot_size)];
        page->next = shelf->first;
        shelf->first = page;
    }
}

void weft__pages_reclaim(bool full) {
    for (unsigned type = 0; full && type < weft__type_count; type++)
        for (int size_class = 0; size_class < WEFT__SIZE_CLASSES; size_class++)
            weft__types[type]->shelves[size_class].first = NULL;
    /* Marks come round again, and no page may have one left from the last time. */
    bool sweeps = full && (weft__space.mark == WEFT__SLOT_LAST_MARK ||
                           weft__space.mark == WEFT__SLOT_LAST_MARK / 2);
    for (size_t index = weft__space.extent; index-- > 0;) {
        weft__page *page = &weft__space.pages[index];
        if ((full || page->used) && weft__page_has_objects(page) && !page->kept)
            reclaim(page, sweeps);
    }
}
