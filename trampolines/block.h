/* Blocks: copies of one pool's stub, followed by a private slot for each. They are never unmapped,
 * so a call through a freed cfunction always finds a slot to report. */
#pragma once
#include "trampolines/slot.h"

enum { WEFT__BLOCK_SLOTS = WEFT__BLOCK_SIZE / WEFT__SLOT_SIZE };

/* Gives a new block's zeroed slots, if it can within easy reach of the target that needs one. The
 * caller holds the allocator's lock. */
int weft__block_new(unsigned pool, weft_fn target, weft__slot **slots);

/* The slot whose stub starts at that address, or NULL. It takes no lock, and any address will do.
 */
weft__slot *weft__block_find(weft_fn code);
