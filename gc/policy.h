/* When to collect, which kind, and how large the heap may be. */
#pragma once
#include "base/runtime/setting.h"
#include <stddef.h>

extern weft__setting weft__heap_limit, weft__heap_minimum, weft__heap_growth, weft__generations,
    weft__collect_every;

/* Works out the default limit, and returns how much address space the heap should have. */
size_t weft__policy_start(void);
size_t weft__policy_limit(void);

/* Count bytes that have been allocated, and those of pages that the host has freed. */
void weft__policy_count(size_t bytes);
void weft__policy_refund(size_t bytes);

/* 0 until the budget is spent. Then 1, and more once a thread should wait rather than add to it. */
size_t weft__policy_overdraft(void);

/* Whether the collection that is due should be a full one. */
bool weft__policy_wants_full(void);

/* What a collection found. */
typedef struct weft__findings {
    bool full;
    size_t marked_bytes, root_bytes;
    size_t finalized_bytes; /* of those marked: kept only until finalizers have run */
    size_t rescanned_bytes; /* of old objects, under cards or for lack of a promised barrier */
    unsigned active_heaps;
} weft__findings;

/* In a pause: starts a new budget, and returns the bytes that count as alive. */
size_t weft__policy_reset(const weft__findings *found);

/* How much free memory is worth keeping for the allocations to come. */
size_t weft__policy_spare(void);

int64_t weft__policy_outside(void);
int64_t weft__policy_allocated(void); /* since the process began */
