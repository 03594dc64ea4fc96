/* Starting a collection. The caller has called weft__enter, and holds no weft__lock. */
#pragma once
#include "gc/cycle.h"
#include "gc/init.h"
#include <weft/object.h>

/* False while collection is disabled, while the caller is in the host's critical section, and while
 * it is in a hook of its own collection. The functions below then do not collect. */
bool weft__may_collect(void);

/* Collects if there is allocation debt, which includes outside memory. */
void weft__collect_if_due(void);

/* ---- These need the collector to have started. ---- */

/* Returns after a full collection that began after the call, on this thread or another. */
void weft__collect_now(void);

/* Runs the requested collection on this thread. False if the caller may not collect. */
bool weft__collect(const weft__cycle_request *request);

/* Returns all free memory but `keep` bytes to the system, between two collections. */
void weft__trim_heap(size_t keep);
