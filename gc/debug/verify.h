/* The heap verifier, which finds bugs in Weft and missed barriers in its host. */
#pragma once
#include "base/runtime/setting.h"

extern weft__setting weft__verify; /* on by default in checked builds */

/* In a pause, after all marking. Crashes with a report if the heap is inconsistent. */
void weft__verify_heap(void);
