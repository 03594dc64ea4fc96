/* The loop in which every transfer waits, and the parts of connecting that net.c shares. */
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

/* weft_connect_until, without its message. */
int weft__connect(int descriptor, const void *address, size_t size, uint64_t deadline);

/* No event tells an unconnected Unix-domain socket that its destination's queue has room again. So
 * this sleeps briefly, and the caller tries again. */
int weft__wait_for_local_room(uint64_t deadline);
