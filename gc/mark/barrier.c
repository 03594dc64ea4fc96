/* The write barrier and the remembered set, by card marking (Wilson and Moher, "A 'Card-Marking'
 * Scheme for Controlling Intergenerational References in Generation-Based Garbage Collection on
 * Stock Hardware", 1989).
 *
 * The inline barrier in <weft/object.h> dirties one card for each 512 bytes. It selects the card by
 * the address's low bits alone, and so needs no range check. A store outside the heap dirties some
 * heap card, which costs only a needless scan.
 *
 * A young collection rescans the old objects under dirty cards, and every old object whose type has
 * pointers but no barrier. Every survivor is old afterwards, so each collection cleans all
 * cards. */
#include "gc/mark/barrier.h"
#include "base/runtime/check.h"
#include "gc/heap/type.h"
#include "gc/mark/tracer.h"
#include "sched/mutator.h"
#include <string.h>

enum {
    PAGES_PER_CLAIM = 64,
    COPY_AT_ONCE = 16 << 10, /* bytes in one critical section */
};

static _Atomic size_t next_page; /* the first that no marker has claimed */
static _Atomic size_t rescanned; /* bytes */
static bool is_young;
static uint32_t collection_number;

static unsigned char *card_of(const void *address) {
    return &weft_gc_cards.cards[((uintptr_t)address / WEFT__CARD) & weft_gc_cards.mask];
}

void weft_gc_store_ffi(void *slot, const void *value) { weft_gc_store(slot, value); }
void weft_gc_changed_ffi(const void *address) { weft_gc_changed(address); }

/* Forces the pointer into a register, which is a root, even if this is inlined at link time. */
void weft_gc_keep_alive(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }

/* A move may take a pointer from under a dirty card to under a clean card. So each piece is copied
 * and its cards are dirtied in one critical section. Pieces end on aligned addresses, so that no
 * pause sees half of a pointer. */
void weft_gc_copy(void *destination, const void *source, size_t size) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) {
        memmove(destination, source, size); /* an unattached thread may not hold pointers anyway */
        return;
    }
    bool backward = (uintptr_t)destination - (uintptr_t)source < size;
    for (size_t low = 0, high = size; low < high;) {
        size_t piece = backward ? ((uintptr_t)destination + high - 1) % COPY_AT_ONCE + 1
                                : COPY_AT_ONCE - ((uintptr_t)destination + low) % COPY_AT_ONCE;
        if (piece > high - low) piece = high - low;
        size_t at = backward ? (high -= piece) : (low += piece) - piece;
        char *to = (char *)destination + at;
        weft__critical_begin(self->thread);
        memmove(to, (const char *)source + at, piece);
        weft__chaos();
        for (size_t offset = 0; offset < piece; offset += WEFT__CARD) weft_gc_changed(to + offset);
        weft_gc_changed(to + piece - 1);
        weft__critical_end(self->thread);
    }
    weft_gc_keep_alive(source);
    weft__leave(self);
}

/* Queues the page's old objects, as far as they lie in [begin, end). Returns about how many bytes
 * will be scanned, as do the functions that call it. */
static size_t rescan(weft_gc_tracer *tracer, const weft__page *page, char *begin, char *end) {
    const char *memory = weft__page_memory(page);
    weft__check(is_young && weft__page_has_objects(page) && page->has_old);
    weft__check(memory <= begin && end <= memory + weft__page_span(page) * WEFT__PAGE);
    const uint8_t *states = weft__page_states(page);
    size_t size = page->slot_size, slots = weft__page_slots(page);
    for (size_t slot = (size_t)(begin - memory) / size; slot < slots && memory + slot * size < end;
         slot++) {
        if (weft__relaxed_load((const _Atomic uint8_t *)&states[slot]) != weft__space.mark)
            continue;
        const char *object = memory + slot * size;
        weft__tracer_push_object(tracer, page, object, object > begin ? object : begin,
                                 object + size < end ? object + size : end);
    }
    return page->scan == WEFT__SCAN_FUNCTION && size > (size_t)(end - begin)
               ? size
               : (size_t)(end - begin);
}

/* A trace function scans a whole object, and a large object may have dirty cards on many pages.
 * Only the first marker to find one of them queues the object. */
static bool claim_whole(weft__page *head) {
    return atomic_exchange(&head->rescanned_in, collection_number) != collection_number;
}

/* `memory` and `cards` are those of one page. `page` is its record, or its head's for a tail
 * page. */
static size_t scan_cards(weft_gc_tracer *tracer, weft__page *page, char *memory,
                         const unsigned char *cards) {
    if (page->scan == WEFT__SCAN_FUNCTION && page->use == WEFT__PAGE_LARGE)
        return claim_whole(page) ? rescan(tracer, page, memory, memory + 1) : 0;
    size_t bytes = 0;
    for (size_t card = 0; card < WEFT__PAGE_CARDS; card++) {
        size_t first = card;
        while (card < WEFT__PAGE_CARDS && cards[card]) card++;
        if (card > first)
            bytes += rescan(tracer, page, memory + first * WEFT__CARD, memory + card * WEFT__CARD);
    }
    return bytes;
}

static size_t remember_page(weft_gc_tracer *tracer, size_t index) {
    static const unsigned char clean[WEFT__PAGE_CARDS];
    char *memory = weft__space.base + index * WEFT__PAGE;
    unsigned char *cards = card_of(memory);
    /* A page's cards are adjacent: they do not wrap around the end of the table. */
    weft__check(card_of(memory + WEFT__PAGE - 1) == cards + WEFT__PAGE_CARDS - 1);
    bool any_dirty = memcmp(cards, clean, WEFT__PAGE_CARDS) != 0;
    weft__page *page = &weft__space.pages[index], *head = page - page->from_head;
    weft__check(head == page || head->use == WEFT__PAGE_LARGE);
    size_t bytes = 0;
    if (is_young && head->has_old && head->scan != WEFT__SCAN_NOTHING) {
        bool has_barrier = !weft__type_is_rescanned(weft__types[head->type]);
        if (has_barrier && any_dirty) bytes = scan_cards(tracer, head, memory, cards);
        if (!has_barrier && page == head)
            bytes = rescan(tracer, page, memory, memory + weft__page_span(page) * WEFT__PAGE);
    }
    if (any_dirty) memset(cards, 0, WEFT__PAGE_CARDS);
    return bytes;
}

void weft__remembered_begin(bool young) {
    is_young = young;
    collection_number++;
    next_page = 0;
    rescanned = 0;
}

bool weft__remembered_some(weft_gc_tracer *tracer) {
    size_t extent = weft__space.extent;
    if (next_page >= extent) return false;
    size_t first = atomic_fetch_add(&next_page, PAGES_PER_CLAIM);
    size_t bytes = 0;
    for (size_t index = first; index < first + PAGES_PER_CLAIM && index < extent; index++)
        bytes += remember_page(tracer, index);
    if (bytes > 0) rescanned += bytes;
    return true;
}

size_t weft__remembered_rescanned(void) {
    weft__check(next_page >= weft__current_marking.space.extent); /* every card has been visited */
    return rescanned;
}
