/* Running a collection. The caller has entered, and holds no weft__lock. */
#pragma once
#include "base/part.h"
#include <stddef.h>

extern weft__part weft__collector;

/* Collects if enough has been allocated, outside bytes included. */
void weft__collect_if_due(void);

/* Returns after a collection that began after the call, with how many bytes of whole pages that
 * left free below the limit. The collector has started. */
size_t weft__collect_now(void);
