/* The write barrier and the remembered set, by card marking (Wilson and Moher, "A 'Card-Marking'
 * Scheme for Controlling Intergenerational References in Generation-Based Garbage Collection on
 * Stock Hardware", 1989).
 *
 * The inline barrier in <weft/object.h> dirties one card for each 512 bytes. It selects the card by
 * the address's low bits alone, and so needs no range check. A store outside the heap dirties some
 * heap card, which costs only a needless scan.
 *
 * A young collection rescans the old objects under dirty cards, and every old object whose type has
 * pointers but no barrier. Every survivor is old afterwards, so each collection cleans the cards
 * that it finds dirty. */
#include "gc/mark/barrier.h"
#include "base/runtime/check.h"
#include "gc/heap/type.h"
#include "gc/mark/tracer.h"
#include "sched/mutator.h"
#include <string.h>

enum {
    GROUPS_PER_CLAIM = 2,
    COPY_AT_ONCE = 16 << 10, /* bytes in one critical section */
};

static _Atomic size_t next_group; /* the first that no marker has claimed */
static _Atomic size_t rescanned;  /* bytes */
static size_t groups;             /* how many there are to claim */
static bool is_young;
static uint32_t collection_number;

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

static bool is_old(const weft__page *page, size_t slot) {
    const _Atomic uint8_t *state = (const _Atomic uint8_t *)&page->states[slot];
    return weft__relaxed_load(state) == weft__space.mark;
}

/* Queues the span's old objects, as far as they lie in [begin, end). Returns about how many bytes
 * will be scanned, as do the functions that call it. */
static size_t rescan(weft_gc_tracer *tracer, const weft__page *page, char *begin, char *end) {
    const char *memory = weft__page_memory(page);
    weft__check(is_young && weft__page_has_objects(page) && page->has_old);
    weft__check(memory <= begin && end <= memory + (size_t)page->span * WEFT__PAGE);
    size_t size = page->slot_size, bytes = 0, last = (size_t)(end - 1 - memory) / size;
    if (last >= page->slots) last = page->slots - 1;
    for (size_t slot = (size_t)(begin - memory) / size; slot <= last; slot++) {
        if (!is_old(page, slot)) continue;
        const char *object = memory + slot * size;
        /* Neighbours in which every word may be a pointer make one range. */
        while (page->scan == WEFT__SCAN_EVERY_WORD && slot < last && is_old(page, slot + 1)) slot++;
        const char *low = object > begin ? object : begin, *high = memory + (slot + 1) * size;
        if (high > end) high = end;
        weft__words words = weft__words_of(page->scan, object, low, high);
        weft__tracer_push(tracer, words.begin, words.end);
        bytes += page->scan == WEFT__SCAN_FUNCTION ? size : (size_t)(high - low);
    }
    return bytes;
}

/* A trace function scans a whole object, and a large object may have dirty cards on many pages.
 * Only the first marker to find one of them queues the object. */
static bool claim_whole(weft__page *head) {
    return atomic_exchange(&head->rescanned_in, collection_number) != collection_number;
}

static size_t scan_cards(weft_gc_tracer *tracer, weft__page *page) {
    const unsigned char *cards = weft__page_cards(page);
    char *memory = weft__page_memory(page);
    weft__page *head = page - page->from_head;
    if (head->scan == WEFT__SCAN_FUNCTION && head->use == WEFT__PAGE_LARGE) {
        memory = weft__page_memory(head);
        return claim_whole(head) ? rescan(tracer, head, memory, memory + 1) : 0;
    }
    size_t bytes = 0;
    for (size_t card = 0; card < WEFT__PAGE_CARDS; card++) {
        size_t first = card;
        while (card < WEFT__PAGE_CARDS && cards[card]) card++;
        if (card > first)
            bytes += rescan(tracer, head, memory + first * WEFT__CARD, memory + card * WEFT__CARD);
    }
    return bytes;
}

static weft__page *first_of(size_t group, uint64_t pages) {
    return &weft__space.pages[group * WEFT__GROUP + __builtin_ctzll(pages)];
}

/* Groups that lie this far apart share their cards. */
static size_t groups_in_table(void) {
    return (weft_gc_cards.mask + 1) / WEFT__PAGE_CARDS / WEFT__GROUP;
}

/* For the group `first` and all that share its cards, which are cleaned only once every one of them
 * has been scanned. */
static size_t remember_groups(weft_gc_tracer *tracer, size_t first) {
    size_t bytes = 0;
    uint64_t dirty = 0;
    for (size_t group = first; group < weft__group_count(); group += groups_in_table()) {
        const weft__page_group *sets = &weft__space.groups[group];
        for (uint64_t pages = sets->carded; pages; pages &= pages - 1) {
            if (!weft__page_has_dirty_cards(first_of(group, pages))) continue;
            dirty |= pages & -pages;
            if (is_young) bytes += scan_cards(tracer, first_of(group, pages));
        }
        for (uint64_t pages = is_young ? sets->rescanned : 0; pages; pages &= pages - 1) {
            const weft__page *head = first_of(group, pages);
            char *memory = weft__page_memory(head);
            bytes += rescan(tracer, head, memory, memory + head->slots * head->slot_size);
        }
    }
    for (; dirty; dirty &= dirty - 1)
        memset(weft__page_cards(first_of(first, dirty)), 0, WEFT__PAGE_CARDS);
    return bytes;
}

void weft__remembered_begin(bool young) {
    is_young = young;
    collection_number++;
    next_group = 0;
    rescanned = 0;
    groups = weft__group_count() < groups_in_table() ? weft__group_count() : groups_in_table();
}

bool weft__remembered_some(weft_gc_tracer *tracer) {
    if (next_group >= groups) return false;
    size_t first = atomic_fetch_add(&next_group, GROUPS_PER_CLAIM), bytes = 0;
    for (size_t group = first; group < first + GROUPS_PER_CLAIM && group < groups; group++)
        bytes += remember_groups(tracer, group);
    if (bytes > 0) rescanned += bytes;
    return true;
}

size_t weft__remembered_rescanned(void) {
    weft__check(next_group >= groups); /* every card has been visited */
    return rescanned;
}
