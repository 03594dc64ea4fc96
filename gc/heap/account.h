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
} weft__byte_counts;

extern weft__byte_counts weft__account;

/* Works out the default limit, and returns how much address space to reserve for the heap. */
size_t weft__account_start(void);

/* The most bytes that pages in use may take. */
size_t weft__account_limit(void);

static inline void weft__account_allocated(size_t bytes) {
    /* Relaxed: the count publishes nothing. */
    atomic_fetch_add_explicit(&weft__account.allocated, bytes, memory_order_relaxed);
}

static inline void weft__account_freed(size_t bytes) { weft__account.freed += bytes; }
