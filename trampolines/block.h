/* Blocks: copies of one pool's stub, followed by a private slot for each. They are never unmapped,
 * so a call through a freed cfunction always finds a slot to report. */
#pragma once
#include "trampolines/slot.h"

enum { WEFT__SLOT_BATCH = 64 };

/* These two need the allocator's lock. Lending fills an empty list with a batch of a pool's slots,
 * or with fewer. If that takes a new block, it is put within easy reach of the target if it can. */
int weft__blocks_lend(weft__slot **list, unsigned *count, unsigned pool, weft_fn target);
void weft__blocks_take_back(weft__slot **list, unsigned count, unsigned pool);

/* The slot whose stub starts at that address, or NULL. Any address will do. It takes no lock. */
weft__slot *weft__block_find(weft_fn code);
