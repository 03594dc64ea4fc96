/* Timing the GPU's work for a trace. */
#pragma once
#include "cuda_ctx/stream/stream.h"

/* Calls issue(stream->handle, arg) between two timing events, and returns its result. `name` labels
 * the work in the trace. The caller is inside weft__context_run or its blocking form. */
int weft__timing_issue(weft__stream *stream, const char *name,
                       int (*issue)(weft__cu_stream handle, void *arg), void *arg);

/* Writes the stream's oldest timed work to the trace. False if there is none, if it has not
 * finished, or if another thread is reading timings. */
bool weft__timing_read_one(weft__stream *stream);
