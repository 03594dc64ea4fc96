/* The memory of a trace, which keeps the newest events. One thread at a time calls these, and it
 * is safe or not attached. */
#pragma once
#include "base/trace/trace.h"
#include <stddef.h>

enum { WEFT__RING_SMALLEST = 1 << 20 };

typedef struct weft__ring_contents {
    weft__event **events; /* in no order */
    size_t count;
    uint64_t dropped, dropped_until; /* how many were overwritten, and when the last one ended */
} weft__ring_contents;

/* False if there is no memory. */
bool weft__ring_open(size_t size);

/* Lets no more events in. The contents last until the ring is freed. */
weft__ring_contents weft__ring_close(void);
void weft__ring_free(void);

/* In a forked child: closes and frees it, whatever other threads were doing. */
void weft__ring_forget(void);
