/* What a pause does for weak references. */
#pragma once
#include <stdbool.h>
#include <weft/gc.h>

/* In a pause. */
void *weft__weak_object(weft_gc_weak *weak);

/* Clears those whose object is not marked. A finalizer may yet reach an unmarked reference, so
 * they are forgotten only once all marking is over. */
void weft__weak_clear(bool full);
void weft__weak_forget_dead(bool full);
