/* The marking loop's fast path, for short objects in which every word may be a pointer.
 *
 * An edge is a mark stack entry that holds one pointer, whose target has not been looked up yet. A
 * cluster is the set of objects that one object reaches within a window of a few cache lines around
 * it. Objects that were allocated together lie together, so clusters are common. Their members
 * share a page record and are already prefetched, so they are marked without a look-up or the
 * queue. */
#pragma once
#include "gc/mark/tracer.h"

/* An edge has the pointer in `begin`, and one of these in `end`. UP and DOWN say that the target is
 * on the same page as the source, at a higher or a lower address. Hosts tend to allocate children
 * consistently after or before their parents, so more live objects probably lie in that
 * direction. */
enum { WEFT__EDGE = 0, WEFT__EDGE_UP = 2, WEFT__EDGE_DOWN = 4 };

enum {
    WEFT__SHORT = 512, /* bytes: the largest object that the fast path scans */
    /* A cluster's window, in cache lines besides the line where its first object starts. It extends
     * AROUND to each side for a plain edge. For an UP or DOWN edge, it extends BEYOND in the edge's
     * direction and BEHIND in the other. */
    WEFT__AROUND = 2,
    WEFT__BEYOND = 7,
    WEFT__BEHIND = 1,
};

/* What a marker keeps in registers as it drains its stack. */
typedef struct weft__progress {
    size_t bytes;  /* marked */
    intptr_t step; /* plus or minus a cache line: the direction in which the last cluster grew */
} weft__progress;

static inline bool weft__is_edge(weft__words words) { return words.end <= WEFT__EDGE_DOWN; }

static inline bool weft__in_heap(const weft__marking *by, uintptr_t value) {
    return value - (uintptr_t)by->space.base < by->space.extent * WEFT__PAGE;
}

/* Prefetches what the edge's cluster is likely to read. It must be inlined, because gcc drops a
 * call to a function that only prefetches. */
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

/* How far the window of the edge's cluster extends in a direction, in bytes. */
static inline size_t weft__edge_reach(weft__words edge, uintptr_t direction) {
    size_t lines = edge.end == WEFT__EDGE  ? WEFT__AROUND
                   : edge.end == direction ? WEFT__BEYOND
                                           : WEFT__BEHIND;
    return lines * WEFT__CACHE_LINE;
}

/* The edge for a pointer that leads out of the window that starts at the address `cluster`. */
static inline weft__words weft__edge_leaving(uintptr_t cluster, uintptr_t value) {
    uintptr_t direction = value < cluster ? WEFT__EDGE_DOWN : WEFT__EDGE_UP;
    bool same_page = (value ^ cluster) < WEFT__PAGE;
    return (weft__words){(const weft__word *)value, same_page ? direction : WEFT__EDGE};
}

/* Pushes an edge for each word that points into the heap, without a branch to mispredict. Returns
 * the new top of the stack. */
static inline weft__words *weft__edges_push(const weft__marking *by, weft__words words,
                                            weft__words *top) {
    for (const weft__word *at = words.begin; (uintptr_t)at < words.end; at++) {
        uintptr_t value = weft__read_word(at) & by->mask;
        *top = (weft__words){(const weft__word *)value, WEFT__EDGE};
        top += weft__in_heap(by, value);
    }
    return top;
}

/* Marks the cluster of the object in `slot`, which has just been marked, and pushes an edge for
 * each pointer that leaves the window. That is at most one edge for each word of the window and of
 * a short object at either end. Returns the new top of the stack. */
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
    /* The two states that weft__slot_is_unmarked accepts; -1 matches no state. */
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
            weft__check(count < sizeof pending / sizeof *pending);
            pending[count++] = page + number * size;
            progress->bytes += size;
        } while ((uintptr_t)++at < object + size);
        if (count > 0) continue;
        if (object != (uintptr_t)slot.begin)
            progress->step = object > (uintptr_t)slot.begin ? WEFT__CACHE_LINE : -WEFT__CACHE_LINE;
        return top;
    }
}
