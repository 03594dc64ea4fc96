/* Taking turns at a file: a mutex that exists while it is wanted. Files never share one, since the
 * holder may be waiting for the very task that wants another file. */
#pragma once
#include "sched/io/descriptor.h"

typedef struct weft__file_lock weft__file_lock;

/* Each file has a turn for WEFT_READABLE, one for WEFT_WRITABLE, and this, which is taken first. */
enum { WEFT__WHOLE_LINE = 0 };

int weft__file_lock_take(weft__file_lock **turn, const weft__identity *file, unsigned purpose,
                         uint64_t deadline);
void weft__file_lock_give(weft__file_lock *turn);
