/* Deciding weak slots and ephemerons, on the collecting thread once marking has run dry. */
#pragma once
#include <stdbool.h>

/* Traces the values of ephemerons whose keys are marked. True if that marked anything. */
bool weft__ephemerons_trace(bool forward);

/* The same for chains in any order, through an index by key. It marks on one thread. */
void weft__ephemerons_trace_chains(void);

/* Zeroes those whose object or key is still unmarked, and forgets them all. */
void weft__weak_slots_clear(void);
