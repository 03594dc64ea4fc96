/* Checks of the heap, which only checked builds have. */
#pragma once
#include "gc/space.h"

/* In a pause, once marking is over. Crashes with a report if the heap is not as it should be. */
void weft__verify_heap(void);

/* Overwrites the page's unmarked objects, so that using one that was wrongly freed shows. */
void weft__poison_dead(const weft__page *page);
