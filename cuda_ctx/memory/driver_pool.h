/* The driver's memory pools on one device, and how much unused memory they keep. The functions need
 * the device's primary context bound. */
#pragma once
#include "cuda_ctx/driver/driver.h"
#include <stdatomic.h>
#include <stdbool.h>

typedef struct weft__driver_pool {
    weft__cu_pool handles[2];
    _Atomic unsigned current; /* the one that serves allocations */

    /* The trimming thread's. */
    size_t reserved;  /* by the current one, after the last round */
    bool shrank;      /* in the last round */
    unsigned backoff; /* how many rounds to let pass after it has grown */
    unsigned to_skip;
} weft__driver_pool;

static inline weft__cu_pool weft__driver_pool_handle(const weft__driver_pool *pool) {
    return pool->handles[pool->current];
}

/* The stream is idle, and is left so. Closing is needed even if opening fails. */
int weft__driver_pool_open(weft__driver_pool *pool, int device, weft__cu_stream stream);
void weft__driver_pool_close(weft__driver_pool *pool);

/* Gives back all that is free, for a device that is full. */
int weft__driver_pool_empty(weft__driver_pool *pool);

/* One round of the trimming thread. Since the last one, either nothing has been freed, or at most
 * `peak` bytes have been in use. */
void weft__driver_pool_trim_idle(weft__driver_pool *pool);
void weft__driver_pool_trim_busy(weft__driver_pool *pool, size_t peak);
