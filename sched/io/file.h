/* Calls that may hold a thread, as any on a disk may. */
#pragma once
#include "sched/io/descriptor.h"

/* Runs fn in a blocking region, queueing while too many do, and gives Weft's code for what it
 * returned, which is also left in *result. */
int weft__file_run(ptrdiff_t (*fn)(void *arg), void *arg, ptrdiff_t *result, uint64_t deadline);

/* For weft__file_run: does a weft__transfer on a file. */
ptrdiff_t weft__file_move(void *transfer);

/* Before each try at a descriptor. Now and then it yields, since one may be ready for ever. */
void weft__transfer_pace(void);

/* Checks the arguments of a read or a write, and clears *count. */
int weft__transfer_check(const weft__transfer *transfer, size_t *count);
