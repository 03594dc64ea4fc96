/* Each device's memory: a stream-ordered pool, which belongs to no context and so serves them all,
 * and a shelf of small blocks in front of it. */
#pragma once
#include "cuda_ctx/memory/memory.h"

extern weft__setting weft__limit_setting;
extern const weft__memory_kind weft__pooled_memory;

/* With the device's primary context bound. */
int weft__pool_open(weft__device *device);
void weft__pool_close(weft__device *device);

/* Ends the thread, for a shutdown. */
void weft__trim_stop(void);

/* Memory that only this stream will ever use, and that it frees itself. May collect. */
int weft__pool_allocate_private(weft__cu_address *address, size_t size, weft__stream *stream);

/* Tries again after a collection, for as long as attempt gives WEFT_ENOMEM and that helps. */
int weft__pool_retry(weft__device *device, int (*attempt)(void *arg), void *arg);
