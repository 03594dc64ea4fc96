/* Marking, in a pause. Only the thread that collects calls these, except where it says otherwise.
 */
#pragma once
#include "base/runtime/setting.h"
#include <weft/object.h>

extern weft__setting weft__pointer_mask;

int weft__mark_start(void); /* once, outside a pause */

/* Queues the scheduler's roots and, for a young collection, the remembered objects. Returns the
 * collecting thread's tracer. While that has an observer, nobody helps. */
weft_gc_tracer *weft__mark_begin(bool full);

/* These queue more. A range must stay readable until it has been traced. */
void weft__mark_range(const void *begin, const void *end);
void weft__mark_pointer(const void *pointer);

/* Queues what an unmarked object points at, other than itself. */
void weft__mark_contents(const void *object);

/* Marks all that the queued work reaches, with other threads if there is much. */
void weft__mark_trace(void);

/* On any marker. True for an object that is not marked so far; false also for what is no object. */
bool weft__is_unmarked(const void *pointer);

typedef struct weft__mark_totals {
    size_t marked_bytes, root_bytes;
    unsigned most_markers;
} weft__mark_totals;

size_t weft__marked_so_far(void); /* bytes */
weft__mark_totals weft__mark_end(void);
