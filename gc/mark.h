/* Marking, in a pause. Only the thread that collects calls these. */
#pragma once
#include "base/setting.h"
#include <stddef.h>

extern weft__setting weft__pointer_mask;

int weft__mark_start(void); /* once, outside a pause */

/* Takes the other mark, and queues the scheduler's roots. */
void weft__mark_begin(void);

/* These queue more. A range must stay readable until it has been traced. */
void weft__mark_range(const void *begin, const void *end);
void weft__mark_pointer(const void *pointer);

/* Marks all that the queued work reaches, with other threads if there is much. */
void weft__mark_trace(void);

/* True for an object that is not marked so far; false also for what is no object. */
bool weft__is_unmarked(const void *pointer);

typedef struct weft__mark_totals {
    size_t live_bytes, root_bytes;
    unsigned most_markers;
} weft__mark_totals;

weft__mark_totals weft__mark_end(void);
