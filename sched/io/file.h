/* Calls that may block their thread, as any call on a disk file may, and what reads and writes of
 * every kind share. */
#pragma once
#include "sched/io/descriptor.h"

/* Runs fn(arg) in a blocking region, after queueing if too many such calls are running. fn returns
 * a count or a negated errno, which is stored in *result. Returns 0 or Weft's error code. The
 * deadline applies only to the queueing. */
int weft__file_run(ptrdiff_t (*fn)(void *arg), void *arg, ptrdiff_t *result, uint64_t deadline);

/* Takes a descriptor that Weft has just opened, and returns it. The host may have closed an earlier
 * file with that number by a plain close. This makes the poller forget that file, which could
 * delay the first wait. */
int weft__begin_using(ptrdiff_t descriptor);

/* For weft__file_run: does a weft__transfer on a file. */
ptrdiff_t weft__file_transfer(void *transfer);

/* Call it before each attempt at a descriptor. It yields now and then, since a task whose
 * descriptor is always ready would otherwise never give up its core. */
void weft__transfer_maybe_yield(void);

/* Checks the arguments of a read or a write and whether the task is canceled, and clears *count. */
int weft__transfer_check(const weft__transfer *transfer, size_t *count);
