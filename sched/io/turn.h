/* Taking turns at a file: a mutex that exists while it is wanted. Files never share one, since the
 * holder may be waiting for the very task that wants another file. */
#pragma once
#include "sched/io/descriptor.h"

typedef struct weft__turn weft__turn;

/* Each file has a turn for WEFT_READABLE, one for WEFT_WRITABLE, and this, which is taken first. */
enum { WEFT__TURN_LINE = 0 };

int weft__turn_take(weft__turn **turn, const weft__identity *file, unsigned purpose,
                    uint64_t deadline);
void weft__turn_give(weft__turn *turn);
