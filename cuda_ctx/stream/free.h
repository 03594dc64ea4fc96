/* Freeing pooled memory in stream order. These call the driver. */
#pragma once
#include "cuda_ctx/stream/stream.h"

/* From any thread, with no context bound: frees the memory after the stream's work. */
void weft__stream_free(weft__stream *stream, weft__cu_address address);

/* With the stream's context bound and its lock held, when the host is not capturing on it: queues
 * the frees that a capture had put off. */
void weft__frees_resume(weft__stream *stream);

/* For the trimming thread, with no context bound: shows the driver which of the context's frees
 * have finished, without waiting. True if any have not. */
bool weft__frees_observe(weft__context *context);

/* As the stream is destroyed, with its context bound. */
void weft__frees_close(weft__stream *stream);
