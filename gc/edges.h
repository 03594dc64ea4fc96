/* The marker's fast path, for short objects in which every word may be a pointer. Their words are
 * queued as edges, to be looked up once their memory has been prefetched. */
#pragma once
#include "gc/tracer.h"

enum {
    WEFT__EDGE = 0, /* as the end of a range: its begin is a pointer that has yet to be looked up */
    WEFT__SHORT = 512, /* bytes */
    WEFT__NEAR = 256,  /* bytes to either side of an object */
};

static inline bool weft__in_heap(const weft__marking *by, uintptr_t value) {
    return value - (uintptr_t)by->space.base < by->space.extent * WEFT__PAGE;
}

/* The object and its neighbours, and its state too if its slots are of the smallest size. gcc drops
 * a call to a function that only prefetches. */
__attribute__((always_inline)) static inline void weft__edge_prefetch(const weft__marking *by,
                                                                      const void *address) {
    __builtin_prefetch(address);
    __builtin_prefetch((const void *)((uintptr_t)address - WEFT__CACHE_LINE));
    __builtin_prefetch((const void *)((uintptr_t)address + WEFT__CACHE_LINE));
    __builtin_prefetch((const void *)((uintptr_t)address + 2 * WEFT__CACHE_LINE));
    __builtin_prefetch((const void *)((uintptr_t)address + 3 * WEFT__CACHE_LINE));
    size_t offset = (uintptr_t)address - (uintptr_t)by->space.base;
    __builtin_prefetch((const void *)((uintptr_t)by->space.states + offset / WEFT__GRANULE));
}

/* Queues the words that point into the heap, with no branch to mispredict. Returns the new top. */
static inline weft__words *weft__edges_push(const weft__marking *by, weft__words words,
                                            weft__words *top) {
    for (const weft__word *at = words.begin; (uintptr_t)at < words.end; at++) {
        uintptr_t value = weft__read_word(at) & by->mask;
        *top = (weft__words){(const weft__word *)value, WEFT__EDGE};
        top += weft__in_heap(by, value);
    }
    return top;
}

/* Objects that were made together lie together, and then need neither a look-up nor the queue. From
 * an object that has just been marked, this marks all that it reaches nearby on its page, and
 * queues the edges that lead further: at most the words of two short objects and of what is between
 * them. */
static inline weft__words *weft__edges_push_cluster(const weft__marking *by, weft__slot slot,
                                                    weft__words *top, size_t *bytes) {
    const size_t size = slot.page->slot_size, reciprocal = slot.page->reciprocal;
    const size_t offset = (size_t)(slot.begin - by->space.base) % WEFT__PAGE;
    const uintptr_t page = (uintptr_t)slot.begin - offset;
    const uintptr_t low = page + (offset < WEFT__NEAR ? 0 : offset - WEFT__NEAR);
    const uintptr_t high =
        page + (offset > WEFT__PAGE - WEFT__NEAR ? WEFT__PAGE : offset + WEFT__NEAR);
    _Atomic uint8_t *states = (_Atomic uint8_t *)slot.state - (offset * reciprocal >> 32);
    /* The two states that weft__slot_is_unmarked may accept. */
    const int old = by->full ? by->unmarked_old : -1;
    const int young = slot.page->unswept ? -1 : WEFT__SLOT_NEW;

    uintptr_t pending[2 * WEFT__NEAR / WEFT__GRANULE + 1];
    size_t count = 0;
    for (uintptr_t object = (uintptr_t)slot.begin;; object = pending[--count]) {
        const weft__word *at = (const weft__word *)object;
        do {
            uintptr_t value = weft__read_word(at) & by->mask;
            if (value - low >= high - low) {
                if (weft__in_heap(by, value))
                    *top++ = (weft__words){(const weft__word *)value, WEFT__EDGE};
                continue;
            }
            size_t number = (value - page) * reciprocal >> 32;
            int state = weft__peek(&states[number]);
            if (state != old && state != young) continue;
            weft__poke(&states[number], by->space.mark);
            pending[count++] = page + number * size;
            *bytes += size;
        } while ((uintptr_t)++at < object + size);
        if (count == 0) return top;
    }
}
