/* What a pause does for weak references. */
#pragma once

/* Clears those whose object is not marked. A finalizer may yet reach an unmarked reference, so
 * they are forgotten only once all marking is over. */
void weft__weak_clear(void);
void weft__weak_forget_dead(void);
