/* Verifying the heap: every marked object is scanned once more, and must lead to nothing new. */
#include "gc/debug/verify.h"
#include "base/runtime/check.h"
#include "base/util/sanitizer.h"
#include "gc/mark/mark.h"
#include "gc/mark/tracer.h"
#include <string.h>

enum { POISON = 0xdb };

weft__setting weft__verify = {"gc_verify", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                              .live = true, .value = WEFT_CHECKED};
weft__setting weft__poison = {"gc_poison", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                              .live = true, .value = WEFT_CHECKED || WEFT__ASAN};

static void expect(bool holds, const char *what, const weft__page *page) {
    if (!holds)
        weft__crash("the heap is damaged at page %p: %s", (void *)weft__page_memory(page), what);
}

static void report_unmarked(const void *object, const void *from) {
    weft__slot holder = weft__slot_at(&weft__space, (uintptr_t)from);
    const weft_gc_type_options *type =
        holder.page ? &weft__types[holder.page->type]->described : NULL;
    weft__crash("the live object %p of type \"%s\" points at %p, which was not marked%s",
                (void *)holder.begin, type ? type->name : "", object,
                type && type->barrier ? ": a store has missed the write barrier" : "");
}

static void verify_slots(weft_gc_tracer *tracer, const weft__page *page) {
    const uint8_t *states = weft__page_states(page);
    size_t slots = weft__page_slots(page), size = page->slot_size;
    bool any_marked = false;
    for (size_t slot = 0; slot < slots; slot++) {
        if (states[slot] != weft__space.mark) continue;
        any_marked = true;
        const char *object = weft__page_memory(page) + slot * size;
        weft__tracer_push_part(tracer, page, object, object, object + size);
    }
    weft__mark_trace();
    expect(any_marked == page->marked, "its mark differs from its slots'", page);
    expect(slots == WEFT__PAGE_SLOTS || page->use == WEFT__PAGE_LARGE ||
               states[slots] == WEFT__SLOT_FREE,
           "a slot past its last is in use", page);
}

/* What is still noted as weak would be left dangling. */
static void verify_weak_slots(const weft_gc_tracer *tracer) {
    if (tracer->weak.count == 0) return;
    void **slot = tracer->weak.items[0].first;
    report_unmarked(*slot, slot);
}

void weft__verify_heap(void) {
    weft_gc_tracer *tracer = weft__tracers(&(unsigned){0});
    tracer->observe = report_unmarked;
    size_t used = 0;
    const weft__page *page = &weft__space.pages[1];
    for (; page < weft__space.pages + weft__space.extent; page += weft__page_span(page)) {
        expect(weft__space_is_taken(page) == (page->use != WEFT__PAGE_FREE),
               "it is both free and taken", page);
        expect(page->use != WEFT__PAGE_REST && page->back == 0, "it continues no object", page);
        if (page->use == WEFT__PAGE_FREE) continue;
        for (size_t rest = 1; rest < weft__page_span(page); rest++)
            expect(page[rest].use == WEFT__PAGE_REST && page[rest].back == rest &&
                       weft__space_is_taken(&page[rest]),
                   "its object has lost a page", page);
        used += weft__page_span(page) * WEFT__PAGE;
        verify_slots(tracer, page);
    }
    expect(used == weft__space_used(), "the count of pages in use is wrong", page);
    verify_weak_slots(tracer);
    tracer->observe = NULL;
}

void weft__poison_dead(const weft__page *page) {
    const uint8_t *states = weft__page_states(page);
    /* Most of a large object may never have been touched. */
    size_t size = page->slot_size < WEFT__PAGE ? page->slot_size : WEFT__PAGE;
    for (size_t slot = 0, slots = weft__page_slots(page); slot < slots; slot++) {
        if (states[slot] == WEFT__SLOT_FREE || states[slot] == weft__space.mark) continue;
        char *object = weft__page_memory(page) + slot * size;
        memset(object, POISON, size);
        if (WEFT__ASAN) __asan_poison_memory_region(object, page->slot_size);
    }
}
