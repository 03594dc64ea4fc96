/* The life of a small-object page. A thread takes the page and allocates from it until the next
 * collection. If nothing on the page survives, the pause frees it whole. Otherwise the pause puts
 * it on the partial list of its type and size class, unswept, and the thread that takes it from
 * there sweeps it. This is lazy sweeping (Hughes, "A Semi-Incremental Garbage Collection
 * Algorithm", 1982). Sweeping rewrites only the state bytes, never the objects. */
#include "gc/heap/page.h"
#include "base/runtime/check.h"
#include "base/util/sanitizer.h"
#include "gc/heap/type.h"
#include <string.h>

enum { POISON_BYTE = 0xdb };

weft__setting weft__poison = {"gc_poison", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                              .live = true, .value = WEFT_CHECKED || WEFT__ASAN};

uint8_t weft__size_classes[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1];
uint32_t weft__slot_sizes[WEFT__SIZE_CLASSES];

/* The classes are every multiple of 16 that weft_gc_new serves, and then four for each doubling.
 * Each of the latter is rounded up as far as it can be without costing the page a slot. */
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
        weft__check(size_class < WEFT__SIZE_CLASSES);
        weft__slot_sizes[size_class] = (uint32_t)size;
        while (granules * WEFT__GRANULE <= size)
            weft__size_classes[granules++] = (uint8_t)size_class;
    }
}

void weft__page_format(weft__page *page, weft_gc_type type, size_t slot_size) {
    weft__check(type < weft__type_count && type != WEFT_GC_OPAQUE);
    weft__check(slot_size > 0 && slot_size % WEFT__GRANULE == 0);
    const weft__type *record = weft__types[type];
    const weft_gc_layout *head = &record->options.head;
    bool small = slot_size <= WEFT__LARGEST_SMALL;
    /* A head of only pointers that fills its slot is scanned without the bitmap, which is
     * faster. */
    bool only_pointers = slot_size == head->words * sizeof(void *) &&
                         __builtin_popcountll(head->pointers) == (int)head->words;
    page->use = small ? WEFT__PAGE_SMALL : WEFT__PAGE_LARGE;
    page->type = (uint16_t)type;
    page->scan = only_pointers ? WEFT__SCAN_EVERY_WORD : record->scan;
    page->slot_size = slot_size;
    page->reciprocal = small ? UINT32_MAX / (uint32_t)slot_size + 1 : 0;
}

static bool belongs_on_partial_list(const weft__page *page, weft_gc_type type,
                                    unsigned size_class) {
    return page->use == WEFT__PAGE_SMALL && page->type == type &&
           page->slot_size == weft__slot_sizes[size_class] && page->has_old && !page->has_young &&
           !page->exempt;
}

/* In a pause. */
static void partial_list_push(weft__page *page) {
    unsigned size_class = weft__size_class(page->slot_size);
    weft__partial_list *list = &weft__types[page->type]->partial[size_class];
    weft__check(belongs_on_partial_list(page, page->type, size_class) && list->first != page);
    page->next = list->first;
    list->first = page;
}

weft__page *weft__partial_list_pop(weft_gc_type type, unsigned size_class) {
    weft__partial_list *list = &weft__types[type]->partial[size_class];
    weft__spin_lock(&list->lock);
    weft__page *page = list->first;
    if (page) list->first = page->next;
    weft__spin_unlock(&list->lock);
    weft__check(!page || belongs_on_partial_list(page, type, size_class));
    return page;
}

/* Sixteen states at a time. A comparison gives -1 in each lane that matches. */
size_t weft__page_sweep(weft__page *page) {
    weft__check(page->use == WEFT__PAGE_SMALL);
    typedef uint8_t bytes __attribute__((vector_size(16), may_alias));
    uint8_t *states = weft__page_states(page), mark = weft__space.mark;
    size_t slots = weft__page_slots(page), live = 0;
    bytes counts = {0}; /* a lane counts to 128 at most */
    for (size_t slot = 0; slot < slots; slot += sizeof(bytes)) {
        bytes *some = (bytes *)&states[slot], alive = (bytes)(*some == mark);
        *some &= alive;
        counts -= alive;
    }
    for (size_t lane = 0; lane < sizeof(bytes); lane++) live += counts[lane];
    weft__check(live <= slots && (live > 0) == page->marked);
    page->unswept = false;
    return slots - live;
}

void weft__page_poison_dead(const weft__page *page) {
    const uint8_t *states = weft__page_states(page);
    /* Only the first page of a large object, since the rest may never have been touched. */
    size_t size = page->slot_size < WEFT__PAGE ? page->slot_size : WEFT__PAGE;
    for (size_t slot = 0, slots = weft__page_slots(page); slot < slots; slot++) {
        if (states[slot] == WEFT__SLOT_FREE || states[slot] == weft__space.mark) continue;
        char *object = weft__page_memory(page) + slot * size;
        memset(object, POISON_BYTE, size);
        if (WEFT__ASAN) __asan_poison_memory_region(object, page->slot_size);
    }
}

static void reclaim(weft__page *page, bool sweeps) {
    bool poisons = weft__relaxed_load(&weft__poison.value);
    if (poisons) weft__page_poison_dead(page);
    page->has_young = false;
    page->has_old = weft__relaxed_load(&page->marked);
    if (!page->has_old) {
        weft__space_release_in_pause(page, weft__page_span(page));
    } else if (page->use == WEFT__PAGE_SMALL) {
        page->unswept = true;
        if (sweeps || poisons) weft__page_sweep(page);
        partial_list_push(page);
    }
}

void weft__pages_reclaim(bool full) {
    for (unsigned type = 0; full && type < weft__type_count; type++)
        for (int size_class = 0; size_class < WEFT__SIZE_CLASSES; size_class++)
            weft__types[type]->partial[size_class].first = NULL;
    /* Mark values wrap around, and a dead object that still had a reused value would look alive. So
     * every page is swept eagerly twice in each round of the values. */
    bool sweeps = full && (weft__space.mark == WEFT__SLOT_LAST_MARK ||
                           weft__space.mark == WEFT__SLOT_LAST_MARK / 2);
    /* Downwards, so that the lowest pages end up at the front of the partial lists. */
    for (size_t index = weft__space.extent; index-- > 0;) {
        weft__page *page = &weft__space.pages[index];
        weft__check(full || !page->has_old || page->marked || page->exempt); /* marks are sticky */
        if ((full || page->has_young) && weft__page_has_objects(page) && !page->exempt)
            reclaim(page, sweeps);
    }
}
