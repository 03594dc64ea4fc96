/* The loop in which every call on a descriptor waits. */
#pragma once
#include "sched/io/descriptor.h"

/* One try at a transfer, which does not wait for the descriptor. It stores a count or a new
 * descriptor in *result, and returns 0 or Weft's error code: WEFT_ERRNO(EAGAIN) if the descriptor
 * is not ready. */
typedef int weft__attempt(weft__transfer *transfer, ptrdiff_t *result, uint64_t deadline);

/* Repeats the attempt, and waits for the transfer's descriptor in between, until the attempt
 * succeeds or fails, the task is canceled or the deadline passes. */
int weft__keep_trying(weft__attempt *attempt, weft__transfer *transfer, ptrdiff_t *result,
                      uint64_t deadline);
