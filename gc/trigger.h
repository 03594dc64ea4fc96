/* Running a collection. The caller has entered, and holds no weft__lock. */
#pragma once
#include "gc/cycle.h"
#include "gc/init.h"
#include <weft/object.h>

bool weft__collection_is_disabled(void);

/* False while collection is disabled, or the caller is in the critical bracket or in a hook of its
 * own collection. Then these do nothing. */
bool weft__may_collect(void);

/* Collects if enough has been allocated, outside bytes included. */
void weft__collect_if_due(void);

/* The rest need the collector to have started. */

/* Returns after any full collection that began after the call. */
void weft__collect_now(void);

/* Runs a collection of the caller's own. False if it was held off. */
bool weft__collect(const weft__collection *wanted);
