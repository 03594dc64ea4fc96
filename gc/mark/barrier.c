/* The write barrier. An address picks its card by its low bits alone, so the inline form needs no
 * range check: memory outside the heap shares cards with it, which only costs a needless scan. */
#include "gc/mark/barrier.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "gc/heap/type.h"
#include "gc/mark/tracer.h"
#include "sched/mutator.h"
#include <string.h>

enum {
    CARD = 1 << WEFT__CARD_SHIFT,
    PAGE_CARDS = WEFT__PAGE / CARD,
    PAGES_PER_SHARE = 64,
    COPY_AT_ONCE = 16 << 10
};

static unsigned char only_card;
weft_gc_card_table weft_gc_cards = {&only_card, 0};

static _Atomic size_t next_page, rescanned;
static bool is_young;
static uint32_t this_round; /* counts collections */

bool weft__cards_map(size_t heap_size) {
    size_t count = PAGE_CARDS;
    while (count < heap_size / CARD) count *= 2;
    unsigned char *cards = weft__pages_map(count);
    if (cards) weft_gc_cards = (weft_gc_card_table){cards, count - 1};
    return cards;
}

static unsigned char *card_of(const void *address) {
    return &weft_gc_cards.cards[((uintptr_t)address / CARD) & weft_gc_cards.mask];
}

void weft_gc_store_ffi(void *slot, const void *value) { weft_gc_store(slot, value); }
void weft_gc_changed_ffi(const void *address) { weft_gc_changed(address); }
void weft_gc_critical_begin_ffi(weft_task *self) { weft_gc_critical_begin(self); }
void weft_gc_critical_end_ffi(weft_task *self) { weft_gc_critical_end(self); }

/* A pointer may move from a set card to a clear one, so no stop comes between a piece and its
 * cards. Pieces end on aligned addresses, so that no stop sees half of a pointer. */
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
        for (size_t offset = 0; offset < piece; offset += CARD) weft_gc_changed(to + offset);
        weft_gc_changed(to + piece - 1);
        weft__critical_end(self->thread);
    }
    weft_gc_keep_alive(source);
    weft__leave(self);
}

/* The old objects of a page, as far as they lie between two addresses. Returns about how many
 * bytes will be scanned, as do its callers. */
static size_t rescan(weft_gc_tracer *tracer, const weft__page *page, char *begin, char *end) {
    const char *memory = weft__page_memory(page);
    const uint8_t *states = weft__page_states(page);
    size_t size = page->slot_size, slots = weft__page_slots(page);
    for (size_t slot = (size_t)(begin - memory) / size; slot < slots && memory + slot * size < end;
         slot++) {
        if (weft__relaxed_load((const _Atomic uint8_t *)&states[slot]) != weft__space.mark)
            continue;
        const char *object = memory + slot * size;
        weft__tracer_push_part(tracer, page, object, object > begin ? object : begin,
                               object + size < end ? object + size : end);
    }
    return page->scan == WEFT__SCAN_FUNCTION && size > (size_t)(end - begin)
               ? size
               : (size_t)(end - begin);
}

/* A trace function cannot take part of an object, and a large one has cards on many pages. */
static bool claim_whole(weft__page *head) {
    return atomic_exchange(&head->retraced, this_round) != this_round;
}

static size_t scan_cards(weft_gc_tracer *tracer, weft__page *page, char *memory,
                         const unsigned char *cards) {
    if (page->scan == WEFT__SCAN_FUNCTION && page->use == WEFT__PAGE_LARGE)
        return claim_whole(page) ? rescan(tracer, page, memory, memory + 1) : 0;
    size_t bytes = 0;
    for (size_t card = 0; card < PAGE_CARDS; card++) {
        size_t first = card;
        while (card < PAGE_CARDS && cards[card]) card++;
        if (card > first)
            bytes += rescan(tracer, page, memory + first * CARD, memory + card * CARD);
    }
    return bytes;
}

static size_t remember_page(weft_gc_tracer *tracer, size_t index) {
    static const unsigned char clear[PAGE_CARDS];
    char *memory = weft__space.base + index * WEFT__PAGE;
    unsigned char *cards = card_of(memory);
    bool changed = memcmp(cards, clear, PAGE_CARDS) != 0;
    weft__page *page = &weft__space.pages[index], *head = page - page->back;
    size_t bytes = 0;
    if (is_young && head->has_old && head->scan != WEFT__SCAN_NOTHING) {
        bool promised = !weft__type_is_rescanned(weft__types[head->type]);
        if (promised && changed) bytes = scan_cards(tracer, head, memory, cards);
        if (!promised && page == head)
            bytes = rescan(tracer, page, memory, memory + weft__page_span(page) * WEFT__PAGE);
    }
    if (changed) memset(cards, 0, PAGE_CARDS);
    return bytes;
}

void weft__remembered_begin(bool young) {
    is_young = young;
    this_round++;
    next_page = 0;
    rescanned = 0;
}

bool weft__remembered_some(weft_gc_tracer *tracer) {
    size_t extent = weft__space.extent;
    if (next_page >= extent) return false;
    size_t first = atomic_fetch_add(&next_page, PAGES_PER_SHARE);
    size_t bytes = 0;
    for (size_t index = first; index < first + PAGES_PER_SHARE && index < extent; index++)
        bytes += remember_page(tracer, index);
    if (bytes > 0) rescanned += bytes;
    return true;
}

size_t weft__remembered_rescanned(void) { return rescanned; }
