/* Verifying the heap, in a pause and without the marker's own stacks. */
#include "gc/verify.h"
#include "base/checked.h"
#include "base/sanitizer.h"
#include "gc/mark.h"
#include <string.h>

enum { POISON = 0xdb };

WEFT__UNSANITIZED static void verify_words(const char *object, size_t size) {
    for (void *const *word = (void *const *)object; (const char *)word < object + size; word++)
        if (weft__is_unmarked(*word))
            weft__crash("the live object %p points at %p, which was not marked",
                        (const void *)object, *word);
}

static void verify_slots(const weft__page *page) {
    const uint8_t *states = weft__page_states(page);
    size_t slots = weft__page_slots(page);
    bool any_marked = false;
    for (size_t slot = 0; slot < slots; slot++) {
        weft__check(states[slot] <= WEFT__SLOT_MARK_B);
        if (states[slot] != weft__space.mark) continue;
        any_marked = true;
        if (page->kind != WEFT__DATA)
            verify_words(weft__page_memory(page) + slot * page->slot_size, page->slot_size);
    }
    weft__check(any_marked == page->marked);
    if (page->use == WEFT__PAGE_SMALL && slots < WEFT__PAGE_SLOTS)
        weft__check(states[slots] == WEFT__SLOT_FREE);
}

void weft__verify_heap(void) {
    size_t used = 0;
    for (size_t index = 1; index < weft__space.extent;
         index += weft__page_span(&weft__space.pages[index])) {
        const weft__page *page = &weft__space.pages[index];
        weft__check(weft__space_is_taken(page) == (page->use != WEFT__PAGE_FREE));
        weft__check(page->use != WEFT__PAGE_REST && page->back == 0);
        if (page->use == WEFT__PAGE_FREE) continue;
        for (size_t rest = 1; rest < weft__page_span(page); rest++)
            weft__check(page[rest].use == WEFT__PAGE_REST && page[rest].back == rest &&
                        weft__space_is_taken(&page[rest]));
        used += weft__page_span(page) * WEFT__PAGE;
        verify_slots(page);
    }
    weft__check(used == weft__space_used());
}

void weft__poison_dead(const weft__page *page) {
    const uint8_t *states = weft__page_states(page);
    /* Most of a large object may never have been touched. */
    size_t size = page->slot_size < WEFT__PAGE ? page->slot_size : WEFT__PAGE;
    for (size_t slot = 0, slots = weft__page_slots(page); slot < slots; slot++)
        if (states[slot] != WEFT__SLOT_FREE && states[slot] != weft__space.mark)
            memset(weft__page_memory(page) + slot * size, POISON, size);
}
