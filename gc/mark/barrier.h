/* The cards that the write barrier sets, and what a young collection makes of them. */
#pragma once
#include <weft/object.h>

enum { WEFT__CARD_SHIFT = 9 }; /* as in weft_gc_changed */

/* Once, for a heap of that size. */
bool weft__cards_map(size_t heap_size);

/* In a pause. A young collection scans old objects that may point at young ones: those under a set
 * card, and all of the types that promise no barrier. Several markers share the work, and each call
 * is false if none is left. It clears the cards. */
void weft__remembered_begin(bool young);
bool weft__remembered_some(weft_gc_tracer *tracer);

/* About how many bytes that came to. */
size_t weft__remembered_rescanned(void);
