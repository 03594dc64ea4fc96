/* Returning the heap's free memory to the system. */
#pragma once
#include <stddef.h>

/* Returns free pages and the gaps between survivors, except for about `keep` bytes. No
 * collection and no other trim may run meanwhile. */
void weft__space_trim(size_t keep);
