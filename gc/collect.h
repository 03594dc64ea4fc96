/* Running a collection. The caller has entered, and holds no weft__lock. */
#pragma once
#include "base/part.h"
#include <stddef.h>

extern weft__part weft__collector;

/* Collects if enough has been allocated, outside bytes included. */
void weft__collect_if_due(void);

/* These need the collector to have started. The first returns after any collection that began after
 * the call. The second runs one of its own, and calls fn at the end of its pause. */
void weft__collect_now(void);
void weft__collect_then(void (*fn)(void *arg), void *arg);
