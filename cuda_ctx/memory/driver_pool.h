/* A device's two CUDA memory pools, and how much unused memory they keep. The functions need the
 * device's primary context bound. */
#pragma once
#include "cuda_ctx/driver/driver.h"
#include <stdatomic.h>
#include <stdbool.h>

typedef struct weft__driver_pool {
    weft__cu_pool handles[2];
    _Atomic unsigned current; /* the index of the pool that serves allocations */

    /* Only the trimming thread uses these. */
    size_t reserved;  /* bytes that the current pool had after the last round */
    bool shrank;      /* the last round released memory */
    unsigned backoff; /* rounds to skip after the pool has grown */
    unsigned to_skip;
} weft__driver_pool;

static inline weft__cu_pool weft__driver_pool_handle(const weft__driver_pool *pool) {
    return pool->handles[pool->current];
}

/* `stream` must be idle, and is idle on return. The pool must be closed even if opening fails. */
int weft__driver_pool_open(weft__driver_pool *pool, int device, weft__cu_stream stream);
void weft__driver_pool_close(weft__driver_pool *pool);

/* Returns all free memory to the device, after an allocation has failed. */
int weft__driver_pool_empty(weft__driver_pool *pool);

/* One round of the trimming thread. The first is for a round with no free since the last round. The
 * second is for any other, where at most `peak` bytes have been in use since the last round. */
void weft__driver_pool_trim_idle(weft__driver_pool *pool);
void weft__driver_pool_trim_busy(weft__driver_pool *pool, size_t peak);
