/* When a collection is due, and whether it is young or full. */
#pragma once
#include "base/runtime/setting.h"
#include <stddef.h>

extern weft__setting weft__heap_minimum, weft__heap_growth, weft__generations, weft__collect_every;

/* Sets the first allocation budget. */
void weft__policy_start(void);

/* The allocation debt, in steps. 0: the budget is not yet spent. 1: a collection is due. More: the
 * budget is so far exceeded that a thread should wait for a collection before it allocates. */
size_t weft__policy_debt(void);

/* Whether the collection that is due should be full. */
bool weft__policy_wants_full(void);

/* What a collection measured. */
typedef struct weft__cycle_stats {
    bool full;
    uint64_t began, stop_ns; /* when the successful stop began, and how long it took */
    size_t marked_bytes, root_bytes;
    size_t finalized_bytes; /* of marked_bytes, those that are kept only for finalizers */
    size_t rescanned_bytes; /* of the remembered set */
    unsigned active_heaps;  /* threads that took more than one page since the last collection */
} weft__cycle_stats;

/* In a pause, after reclaiming: sets the next budget, and returns the bytes that count as alive. */
size_t weft__policy_reset(const weft__cycle_stats *found);

/* Whether the heap has been so close to its limit, for several full collections, that an allocation
 * should fail instead of going on like that. Each failed allocation starts the count again. */
bool weft__policy_is_thrashing(void);

/* An allocation calls these before the collection that the limit forces, and when it fails. */
void weft__policy_limit_reached(void);
void weft__policy_allocation_failed(void);

/* How many bytes of free pages are worth keeping resident for the allocations to come. */
size_t weft__policy_free_to_keep(void);

/* Adds to the count of outside memory, which objects own outside the heap. True if `bytes` is
 * positive and outside memory makes a collection due. */
bool weft__policy_count_outside(ptrdiff_t bytes);

/* For the counters. */
int64_t weft__policy_outside(void);
int64_t weft__policy_allocated(void); /* since the process began */
