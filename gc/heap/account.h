/* The heap's limit, and the bytes allocated since the last collection. The allocators add to these
 * counts. gc/policy.c reads them to decide when to collect, and resets them in each pause. */
#pragma once
#include "atomics/cpu.h"
#include "base/runtime/setting.h"
#include <stdalign.h>
#include <stddef.h>

extern weft__setting weft__heap_limit;

typedef struct weft__byte_counts {
    alignas(WEFT__CACHE_LINE) _Atomic size_t allocated;
    _Atomic size_t freed; /* in pages of large objects, without a collection */
    /* These change only in pauses. */
    alignas(WEFT__CACHE_LINE) _Atomic size_t live; /* of old objects */
    /* Of the spans that had survivors in the last full collection: */
    size_t old_rescanned; /* those whose type has pointers but no barrier */
    size_t old_data;      /* those whose type has no pointers */
} weft__byte_counts;

extern weft__byte_counts weft__account;

static inline size_t weft__excess(size_t amount, size_t over) {
    return amount > over ? amount - over : 0;
}

/* Works out the default limit, and returns how much address space to reserve for the heap. */
size_t weft__account_start(void);

/* The most that weft__space_used may be. */
size_t weft__account_limit(void);

static inline void weft__account_allocated(size_t bytes) {
    /* Relaxed: the count publishes nothing. */
    atomic_fetch_add_explicit(&weft__account.allocated, bytes, memory_order_relaxed);
}

static inline void weft__account_freed(size_t bytes) { weft__account.freed += bytes; }
