/* Ephemerons and weak slots, which trace functions and layouts report during marking. */
#pragma once
#include <weft/object.h>

/* The trace function of WEFT__EPHEMERON_TYPE, whose objects are a key and a value. */
void weft__ephemeron_trace(weft_gc_tracer *tracer, void *object, size_t size);

/* ---- In a pause, on the collecting thread, when the mark stacks are empty. ---- */

/* One iteration over the recorded ephemerons, first to last or last to first. Marks from the value
 * of each whose key is marked. True if that marked anything. */
bool weft__ephemerons_trace(bool forward);

/* Resolves chains of ephemerons in any order in one marking pass, on this thread alone. */
void weft__ephemerons_trace_chains(void);

/* Zeroes the weak slots and ephemerons whose target or key is still unmarked, and empties the
 * tracers' records of them. */
void weft__weak_slots_clear(void);
