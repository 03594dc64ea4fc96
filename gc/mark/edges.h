/* The marker's fast path, for short objects in which every word may be a pointer. Their words are
 * queued as edges, to be looked up once their memory has been prefetched. */
#pragma once
#include "gc/mark/tracer.h"

/* As the end of a range, these say that its begin is a pointer that has yet to be looked up. Hosts
 * make children after their parents, or before, so an edge that leads up or down its own page is
 * likely to have more that is alive beyond it. */
enum { WEFT__EDGE = 0, WEFT__EDGE_UP = 2, WEFT__EDGE_DOWN = 4 };

enum {
    WEFT__SHORT = 512, /* bytes */
    /* The cache lines that a cluster may read besides its first object's: on each side after an
     * edge from elsewhere, and beyond and behind one that leads up or down. */
    WEFT__AROUND = 2,
    WEFT__BEYOND = 7,
    WEFT__BEHIND = 1,
};

/* What a marker keeps in registers as it drains its stack. */
typedef struct weft__progress {
    size_t bytes;  /* marked */
    intptr_t step; /* a cache line, in the direction that the last cluster took */
} weft__progress;

static inline bool weft__is_edge(weft__words words) { return words.end <= WEFT__EDGE_DOWN; }

static inline bool weft__in_heap(const weft__marking *by, uintptr_t value) {
    return value - (uintptr_t)by->space.base < by->space.extent * WEFT__PAGE;
}

/* What its cluster is likely to read. gcc drops a call to a function that only prefetches. */
__attribute__((always_inline)) static inline void
weft__edge_prefetch(weft__words edge, weft__slot slot, intptr_t step) {
    __builtin_prefetch(slot.state);
    if (edge.end != WEFT__EDGE)
        step = edge.end == WEFT__EDGE_UP ? WEFT__CACHE_LINE : -WEFT__CACHE_LINE;
#pragma GCC unroll 8
    for (int line = 0; line <= WEFT__BEYOND; line++) {
        if (line > WEFT__AROUND && edge.end == WEFT__EDGE) return;
        __builtin_prefetch(slot.begin + line * step);
    }
    __builtin_prefetch(slot.begin - WEFT__BEHIND * step);
}

/* How far the edge's cluster may go in a direction, in bytes. */
static inline size_t weft__edge_reach(weft__words edge, uintptr_t direction) {
    size_t lines = edge.end == WEFT__EDGE  ? WEFT__AROUND
                   : edge.end == direction ? WEFT__BEYOND
                                           : WEFT__BEHIND;
    return lines * WEFT__CACHE_LINE;
}

/* For a pointer out of the cluster that begins at an address. */
static inline weft__words weft__edge_leaving(uintptr_t cluster, uintptr_t value) {
    uintptr_t direction = value < cluster ? WEFT__EDGE_DOWN : WEFT__EDGE_UP;
    bool same_page = (value ^ cluster) < WEFT__PAGE;
    return (weft__words){(const weft__word *)value, same_page ? direction : WEFT__EDGE};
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
 * an object that has just been marked, this marks all that it reaches within the edge's reach on
 * its page, and queues the edges that lead further: at most the words of two short objects and of
 * what is between them. */
static inline weft__words *weft__edges_push_cluster(const weft__marking *by, weft__words edge,
                                                    weft__slot slot, weft__words *top,
                                                    weft__progress *progress) {
    const size_t size = slot.page->slot_size, reciprocal = slot.page->reciprocal;
    const size_t down = weft__edge_reach(edge, WEFT__EDGE_DOWN);
    const size_t up = weft__edge_reach(edge, WEFT__EDGE_UP);
    const size_t offset = (uintptr_t)slot.begin % WEFT__PAGE, line = offset & -WEFT__CACHE_LINE;
    const size_t from = line < down ? 0 : line - down, to = line + WEFT__CACHE_LINE + up;
    const uintptr_t page = (uintptr_t)slot.begin - offset, low = page + from;
    const size_t span = (to < WEFT__PAGE ? to : WEFT__PAGE) - from;
    _Atomic uint8_t *states = (_Atomic uint8_t *)slot.state - (offset * reciprocal >> 32);
    /* The two states that weft__slot_is_unmarked may accept. */
    const int old = by->full ? by->unmarked_old : -1;
    const int young = slot.page->unswept ? -1 : WEFT__SLOT_NEW;

    uintptr_t pending[(WEFT__BEHIND + 1 + WEFT__BEYOND) * WEFT__CACHE_LINE / WEFT__GRANULE + 1];
    size_t count = 0;
    for (uintptr_t object = (uintptr_t)slot.begin;; object = pending[--count]) {
        const weft__word *at = (const weft__word *)object;
        do {
            uintptr_t value = weft__read_word(at) & by->mask;
            if (value - low >= span) {
                if (weft__in_heap(by, value)) *top++ = weft__edge_leaving(low, value);
                continue;
            }
            size_t number = (value - page) * reciprocal >> 32;
            int state = weft__relaxed_load(&states[number]);
            if (state != old && state != young) continue;
            weft__relaxed_store(&states[number], by->space.mark);
            pending[count++] = page + number * size;
            progress->bytes += size;
        } while ((uintptr_t)++at < object + size);
        if (count > 0) continue;
        if (object != (uintptr_t)slot.begin)
            progress->step = object > (uintptr_t)slot.begin ? WEFT__CACHE_LINE : -WEFT__CACHE_LINE;
        return top;
    }
}
