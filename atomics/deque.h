/* A bounded work-stealing deque (Chase and Lev, "Dynamic Circular Work-Stealing Deque"). One owner
 * pushes and pops at the bottom; any thread steals from the top. A zeroed deque is empty.
 *
 * `top` and `bottom` use seq_cst accesses in place of fences, which ThreadSanitizer ignores. Slots
 * use relaxed loads and stores: the store to `bottom` publishes a slot, and a thief that reads a
 * stale slot then fails its compare-and-swap on `top`. */
#pragma once
#include "atomics/cpu.h"
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum { WEFT__DEQUE_SLOTS = 1024 };

typedef struct weft__deque {
    alignas(WEFT__CACHE_LINE) _Atomic int64_t top;
    alignas(WEFT__CACHE_LINE) _Atomic int64_t bottom;
    alignas(WEFT__CACHE_LINE) void *_Atomic slots[WEFT__DEQUE_SLOTS];
} weft__deque;

static inline void *_Atomic *weft__deque_slot(weft__deque *deque, int64_t index) {
    return &deque->slots[(uint64_t)index % WEFT__DEQUE_SLOTS];
}

static inline bool weft__deque_empty(weft__deque *deque) { return deque->top >= deque->bottom; }

/* Only a hint, which may even be negative. */
static inline int64_t weft__deque_length(weft__deque *deque) { return deque->bottom - deque->top; }

/* Drops every item, in a child process after fork(). An empty deque is not written to, so that its
 * page stays shared with the parent. */
static inline void weft__deque_reset(weft__deque *deque) {
    if (deque->bottom != deque->top) deque->bottom = deque->top;
}

/* False if the deque is full. */
static inline bool weft__deque_push(weft__deque *deque, void *item) {
    int64_t bottom = deque->bottom;
    if (bottom - deque->top >= WEFT__DEQUE_SLOTS) return false;
    atomic_store_explicit(weft__deque_slot(deque, bottom), item, memory_order_relaxed);
    deque->bottom = bottom + 1;
    return true;
}

/* The newest item, or NULL. */
static inline void *weft__deque_pop(weft__deque *deque) {
    if (weft__deque_empty(deque)) return NULL;
    int64_t bottom = deque->bottom - 1;
    deque->bottom = bottom;
    int64_t top = deque->top;
    void *item = atomic_load_explicit(weft__deque_slot(deque, bottom), memory_order_relaxed);
    if (top < bottom) return item;
    if (top > bottom || !atomic_compare_exchange_strong(&deque->top, &top, top + 1)) item = NULL;
    deque->bottom = bottom + 1;
    return item;
}

/* The oldest item, or NULL if there is none or another thread took it first. */
static inline void *weft__deque_steal(weft__deque *deque) {
    int64_t top = deque->top;
    if (top >= deque->bottom) return NULL;
    void *item = atomic_load_explicit(weft__deque_slot(deque, top), memory_order_relaxed);
    return atomic_compare_exchange_strong(&deque->top, &top, top + 1) ? item : NULL;
}
