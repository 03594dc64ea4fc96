/* Each device's allocator: CUDA's stream-ordered memory pool, with a cache of small freed blocks in
 * front of it. The pool belongs to no context, so it serves all of the device's contexts. */
#pragma once
#include "cuda_ctx/memory/memory.h"

extern weft__setting weft__limit_setting;
extern const weft__memory_kind weft__pooled_memory;

/* With the device's primary context bound. */
int weft__pool_open(weft__device *device);
void weft__pool_close(weft__device *device);

/* Stops and joins the trimming thread, for a shutdown. */
void weft__trim_stop(void);

/* Allocate and free stream->workspace, which is not an array. Only the stream may use it.
 * Allocating may wait and collect. */
int weft__pool_allocate_workspace(weft__stream *stream);
void weft__pool_free_workspace(weft__stream *stream);

/* Calls `attempt`. While that fails with WEFT_ENOMEM, collects garbage, frees the dead arrays and
 * calls it again, until a round frees nothing. Returns the last result. */
int weft__pool_retry(weft__device *device, int (*attempt)(void *arg), void *arg);
