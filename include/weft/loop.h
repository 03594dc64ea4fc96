/* Parallel loops. */
#pragma once
#include <weft/api.h>

/* The `@threads` loop. Calls body on disjoint ranges that cover [begin, end); the caller runs
 * ranges too. A body may wait, allocate and nest loops, but iterations must not wait for each
 * other. It may run in another task, with task-locals and a GPU stream of its own. A nonzero result
 * stops further ranges; the lowest such range gives the loop its result and its weft_last_error. */
WEFT_API int weft_for(int64_t begin, int64_t end,
                      int (*body)(int64_t begin, int64_t end, void *arg), void *arg);
