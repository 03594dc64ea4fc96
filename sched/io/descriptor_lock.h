/* Descriptor locks. Each is a mutex for one file and one purpose, which every descriptor of that
 * file shares. The functions return 0 or Weft's error code. */
#pragma once
#include "sched/io/descriptor.h"

/* The purposes are WEFT_READABLE, WEFT_WRITABLE, and this one, which is taken first. */
enum { WEFT__WHOLE_LINE = 0 };

typedef struct weft__file_lock weft__file_lock;

int weft__descriptor_lock(weft__file_lock **lock, const weft__identity *file, unsigned purpose,
                          uint64_t deadline);
void weft__descriptor_unlock(weft__file_lock *lock);

/* Runs fn(transfer), which cannot be told not to block, if the descriptor is ready. The descriptor
 * lock keeps other tasks from consuming the readiness between the test and the call. Another
 * process still may, which is why the call runs in a blocking region. */
int weft__try_when_ready(ptrdiff_t (*fn)(void *), weft__transfer *transfer,
                         const weft__identity *file, ptrdiff_t *result, uint64_t deadline);
