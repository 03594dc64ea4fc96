/* Timing the GPU's work for a trace. */
#pragma once
#include "cuda_ctx/stream/stream.h"

/* Calls the work's issue between two timing events, and returns its result. The stream's context is
 * bound, and the thread is safe. */
int weft__timing_issue(weft__stream *stream, const char *name,
                       int (*issue)(weft__cu_stream handle, void *arg), void *arg);

/* Records the stream's oldest timed work. False if there is none, if it has not finished, or if
 * another task is at this. */
bool weft__timing_read_one(weft__stream *stream);
