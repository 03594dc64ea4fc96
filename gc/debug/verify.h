/* The settings that find bugs, in Weft or in its host. Checked builds have both on. */
#pragma once
#include "base/runtime/setting.h"
#include "gc/heap/space.h"

extern weft__setting weft__verify, weft__poison;

/* In a pause, once marking is over. Crashes with a report if the heap is not as it should be. */
void weft__verify_heap(void);

/* Overwrites the page's newly dead objects, so that using one shows. */
void weft__poison_dead(const weft__page *page);
