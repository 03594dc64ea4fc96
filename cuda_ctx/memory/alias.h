/* Ordering work between arrays that have the same bytes: two imports of one tensor, or an array and
 * the import of its own export. */
#pragma once
#include "cuda_ctx/memory/memory.h"

/* From now on the memory's work, with that already queued, is ordered against the work of all other
 * memory that has joined. Joining twice does nothing. The caller has a claim, or is making it. */
int weft__alias_join(weft__memory *memory);

/* Once nothing else uses the memory. It need not have joined. */
void weft__alias_leave(weft__memory *memory);

/* weft__uses_order, for memory that has joined, with its lock held. */
int weft__alias_use(weft__memory *memory, weft__use next);
