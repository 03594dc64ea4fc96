/* CUDA's memory pools, and the policy for trimming them.
 *
 * The driver releases only memory whose free the CPU has synchronized with, and it coalesces a
 * freed block with its free neighbours. So while small arrays come and go in the space that a large
 * array has left, all of that space counts as just freed, and no trim releases it. Each device
 * therefore has two pools. When the current pool cannot be trimmed, allocations move to the other,
 * and the first drains. */
#include "cuda_ctx/memory/driver_pool.h"
#include <stdint.h>

enum {
    LEAST_KEPT = 32 << 20, /* because allocating from an empty pool is slow */
    MOST_BACKOFF = 16,
};

static weft__cu_result create(weft__cu_pool *handle, int device) {
    weft__cu_pool_properties properties = {.allocation_type = WEFT__CU_ALLOCATION_PINNED,
                                           .location_type = WEFT__CU_LOCATION_DEVICE,
                                           .device = device};
    uint64_t keep = UINT64_MAX; /* or the pool would shrink at every synchronization */
    weft__cu_result result = weft__cu.cuMemPoolCreate(handle, (const void *)&properties);
    return result ? result
                  : weft__cu.cuMemPoolSetAttribute(*handle, WEFT__CU_POOL_RELEASE_THRESHOLD, &keep);
}

int weft__driver_pool_open(weft__driver_pool *pool, int device, weft__cu_stream stream) {
    weft__cu_address first;
    weft__cu_result result = create(&pool->handles[0], device);
    if (!result) result = create(&pool->handles[1], device);
    /* A pool's first allocation is slow, and would stall all the tasks that start together. */
    if (!result) result = weft__cu.cuMemAllocFromPoolAsync(&first, 1, pool->handles[0], stream);
    if (!result) result = weft__cu.cuMemFreeAsync(first, stream);
    if (!result) result = weft__cu.cuStreamSynchronize(stream);
    return weft__cu_check(result, "making a memory pool");
}

/* The driver delays destroying a pool until its remaining allocations have been freed. */
void weft__driver_pool_close(weft__driver_pool *pool) {
    for (int index = 0; index < 2; index++)
        if (pool->handles[index]) weft__cu.cuMemPoolDestroy(pool->handles[index]);
}

int weft__driver_pool_empty(weft__driver_pool *pool) {
    weft__cu_result result = weft__cu.cuMemPoolTrimTo(pool->handles[0], 0);
    if (!result) result = weft__cu.cuMemPoolTrimTo(pool->handles[1], 0);
    return weft__cu_check(result, "trimming the GPU's memory pool");
}

static size_t reserved_by(weft__cu_pool handle) {
    uint64_t bytes = 0;
    weft__cu.cuMemPoolGetAttribute(handle, WEFT__CU_POOL_RESERVED, &bytes);
    return bytes;
}

/* Returns the bytes that the pool still has reserved. */
static size_t trim(weft__cu_pool handle, size_t keep) {
    if (reserved_by(handle) > keep) weft__cu.cuMemPoolTrimTo(handle, keep);
    return reserved_by(handle);
}

void weft__driver_pool_trim_idle(weft__driver_pool *pool) {
    trim(pool->handles[!pool->current], 0);
    pool->reserved = trim(weft__driver_pool_handle(pool), LEAST_KEPT);
    pool->shrank = false;
    pool->backoff = pool->to_skip = 0;
}

/* Exponential backoff. Mapping memory is slow, and a program whose frees lag behind its allocations
 * needs more than its arrays' peak. So whenever the pool grows again after a trim, the number of
 * rounds to skip doubles. */
static bool should_skip(weft__driver_pool *pool, size_t reserved) {
    if (reserved > pool->reserved) {
        if (pool->shrank && pool->backoff < MOST_BACKOFF)
            pool->backoff = pool->backoff ? 2 * pool->backoff : 1;
        pool->to_skip = pool->backoff;
    }
    pool->reserved = reserved;
    pool->shrank = false;
    if (!pool->to_skip) return false;
    pool->to_skip--;
    return true;
}

/* Trims the current pool to a little above the peak, and swaps the pools if it stays far larger.
 * Live arrays may be what keeps it large. The pools are then swapped only once, because the other
 * pool's size counts in the threshold. */
void weft__driver_pool_trim_busy(weft__driver_pool *pool, size_t peak) {
    size_t other = trim(pool->handles[!pool->current], 0);
    size_t before = reserved_by(weft__driver_pool_handle(pool));
    if (should_skip(pool, before)) return;
    size_t keep = peak + peak / 4 + LEAST_KEPT;
    pool->reserved = trim(weft__driver_pool_handle(pool), keep);
    pool->shrank = pool->reserved < before;
    if (pool->reserved <= other + keep + keep / 4 + 2 * LEAST_KEPT) return;
    pool->current = !pool->current;
    pool->reserved = other + keep; /* growth up to here must not raise the backoff */
    pool->shrank = true;
}
