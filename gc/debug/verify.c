/* The verifier checks the page records against each other and against the page allocator. It also
 * scans every marked object again, with an observer that crashes if the scan reaches an unmarked
 * object. */
#include "gc/debug/verify.h"
#include "base/runtime/check.h"
#include "gc/heap/free_map.h"
#include "gc/mark/mark.h"
#include "gc/weak/ephemeron.h"

weft__setting weft__verify = {"gc_verify", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                              .live = true, .value = WEFT_CHECKED};

static void expect(bool holds, const char *what, const weft__page *page) {
    if (!holds)
        weft__crash("the heap is damaged at page %p: %s", (void *)weft__page_memory(page), what);
}

static bool is_in(uint64_t set, const weft__page *page) {
    return set >> (weft__page_index(page) % WEFT__GROUP) & 1;
}

static bool is_taken(const weft__page *page) {
    return is_in(weft__free_map_taken(weft__page_index(page) / WEFT__GROUP), page);
}

static void verify_sets(const weft__page *head) {
    const weft__page_group *sets = &weft__space.groups[weft__page_index(head) / WEFT__GROUP];
    bool is_scanned = head->has_old && head->scan != WEFT__SCAN_NOTHING;
    bool has_barrier = weft__types[head->type]->options.barrier;
    expect(is_in(sets->carded, head) == (is_scanned && has_barrier) &&
               is_in(sets->rescanned, head) == (is_scanned && !has_barrier) &&
               is_in(sets->sparse, head) == (head->returned > 0) && !is_in(sets->resident, head) &&
               (head->has_old || weft__page_is_young(head)),
           "it is in the wrong sets", head);
}

static void report_unmarked(const void *object, const void *from) {
    weft__slot holder = weft__slot_at(&weft__space, (uintptr_t)from);
    const weft_gc_type_options *type =
        holder.page ? &weft__types[holder.page->type]->options : NULL;
    weft__crash("the live object %p of type \"%s\" points at %p, which was not marked%s",
                (void *)holder.begin, type ? type->name : "", object,
                type && type->barrier ? ": a store has missed the write barrier" : "");
}

static void verify_slots(weft_gc_tracer *tracer, const weft__page *page) {
    const uint8_t *states = page->states;
    size_t slots = page->slots, size = page->slot_size;
    bool any_marked = false;
    for (size_t slot = 0; slot < slots; slot++) {
        if (states[slot] != weft__space.mark) continue;
        any_marked = true;
        const char *object = weft__page_memory(page) + slot * size;
        weft__tracer_push_object(tracer, page, object, object, object + size);
    }
    weft__mark_drain();
    expect(any_marked == weft__page_is_marked(page), "its mark differs from its slots'", page);
    expect(slots * size == (size_t)page->span * WEFT__PAGE || page->use == WEFT__PAGE_LARGE ||
               states[slots] == WEFT__SLOT_FREE,
           "a slot past its last is in use", page);
}

/* A weak slot that the second scan recorded has an unmarked target, and would be left dangling. */
static void verify_weak_slots(void) {
    void **slot = weft__weak_slots_any();
    if (slot) report_unmarked(*slot, slot);
}

void weft__verify_heap(void) {
    weft_gc_tracer *tracer = weft__main_tracer();
    tracer->observe = report_unmarked;
    size_t used = 0;
    const weft__page *page = &weft__space.pages[1];
    for (; page < weft__space.pages + weft__space.extent; page += page->span ? page->span : 1) {
        expect(is_taken(page) == (page->use != WEFT__PAGE_FREE), "it is both free and taken", page);
        expect(page->use != WEFT__PAGE_TAIL && page->from_head == 0, "it continues no object",
               page);
        if (page->use == WEFT__PAGE_FREE) continue;
        for (size_t rest = 1; rest < page->span; rest++)
            expect(page[rest].use == WEFT__PAGE_TAIL && page[rest].from_head == rest &&
                       is_taken(&page[rest]),
                   "its object has lost a page", page);
        used += (size_t)page->span * WEFT__PAGE - page->returned;
        verify_sets(page);
        verify_slots(tracer, page);
    }
    expect(used == weft__space_used(), "the count of pages in use is wrong", page);
    verify_weak_slots();
    tracer->observe = NULL;
}
