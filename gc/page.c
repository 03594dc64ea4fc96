/* The lists of pages that survived the last collection, and their sweeping. */
#include "gc/page.h"
#include "gc/policy.h"
#include "gc/verify.h"
#include "sched/world.h"
#include <string.h>

uint8_t weft__size_classes[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1];
static uint32_t slot_sizes[WEFT__SIZE_CLASSES];

typedef struct shelf {
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    weft__page *unswept, *swept;
} shelf;

static shelf shelves[WEFT__OBJECT_KINDS][WEFT__SIZE_CLASSES];

/* Four classes to each doubling, each as large as it can be without losing a slot. */
void weft__size_classes_init(void) {
    size_t size = 0, granules = 0;
    for (unsigned size_class = 0; size < WEFT__LARGEST_SMALL; size_class++) {
        size_t step = size < 128 ? WEFT__GRANULE : ((size_t)1 << (63 - __builtin_clzl(size))) / 4;
        size = size / step * step + step;
        size = WEFT__PAGE / (WEFT__PAGE / size) / WEFT__GRANULE * WEFT__GRANULE;
        slot_sizes[size_class] = (uint32_t)size;
        while (granules * WEFT__GRANULE <= size)
            weft__size_classes[granules++] = (uint8_t)size_class;
    }
}

/* Frees the slots that the last collection did not mark, and counts the free ones. */
static size_t sweep(const weft__page *page) {
    typedef uint8_t bytes __attribute__((vector_size(16), may_alias));
    uint8_t *states = weft__page_states(page), mark = weft__space.mark;
    size_t slots = weft__page_slots(page), live = 0;
    if (WEFT_CHECKED) weft__poison_dead(page);
    bytes counts = {0}; /* no lane can pass 128 */
    for (size_t slot = 0; slot < slots; slot += sizeof(bytes)) {
        bytes *some = (bytes *)&states[slot], alive = (bytes)(*some == mark);
        *some &= alive;
        counts -= alive;
    }
    for (size_t lane = 0; lane < sizeof(bytes); lane++) live += counts[lane];
    return slots - live;
}

static weft__page *pop(weft__page **list) {
    weft__page *page = *list;
    if (page) *list = page->next;
    return page;
}

static void push(weft__page **list, weft__page *page) {
    page->next = *list;
    *list = page;
}

static weft__page *new_page(weft__object_kind kind, unsigned size_class) {
    weft__page *page = weft__space_take(1, weft__policy_limit());
    if (!page) return NULL;
    uint32_t size = slot_sizes[size_class];
    *page = (weft__page){WEFT__PAGE_SMALL, kind, size_class, .reciprocal = UINT32_MAX / size + 1,
                         .slot_size = size};
    /* Also those past the last slot, which a pointer into the page's spare end selects. */
    memset(weft__page_states(page), WEFT__SLOT_FREE, WEFT__PAGE_SLOTS);
    weft__policy_count(WEFT__PAGE);
    return page;
}

weft__page *weft__page_acquire(weft__object_kind kind, unsigned size_class) {
    shelf *from = &shelves[kind][size_class];
    weft__spin_lock(&from->lock);
    weft__page *page = pop(from->unswept ? &from->unswept : &from->swept);
    weft__spin_unlock(&from->lock);
    if (!page) return new_page(kind, size_class);
    weft__policy_count(sweep(page) * page->slot_size); /* sweeping twice changes nothing */
    return page;
}

static bool sweep_one(weft__thread *thread, shelf *from) {
    weft__critical_lock(thread, &from->lock);
    weft__page *page = pop(&from->unswept);
    if (page && sweep(page) > 0) push(&from->swept, page);
    weft__critical_unlock(thread, &from->lock);
    return page;
}

void weft__pages_finish_sweep(void) {
    weft__thread *thread = weft__thread_self();
    for (int kind = 0; kind < WEFT__OBJECT_KINDS; kind++)
        for (int size_class = 0; size_class < WEFT__SIZE_CLASSES; size_class++)
            while (sweep_one(thread, &shelves[kind][size_class])) {
            }
}

void weft__pages_reclaim(void) {
    memset(shelves, 0, sizeof shelves);
    for (size_t index = weft__space.extent; index-- > 0;) {
        weft__page *page = &weft__space.pages[index];
        if (page->use != WEFT__PAGE_SMALL && page->use != WEFT__PAGE_LARGE) continue;
        if (!weft__peek(&page->marked)) {
            if (WEFT_CHECKED) weft__poison_dead(page);
            weft__space_give(page, weft__page_span(page));
            continue;
        }
        weft__poke(&page->marked, false);
        if (page->use == WEFT__PAGE_SMALL)
            push(&shelves[page->kind][page->size_class].unswept, page);
    }
}
