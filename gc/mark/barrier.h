/* The remembered set: the old objects that may point at young objects. */
#pragma once
#include <weft/object.h>

/* In a pause, before marking. */
void weft__remembered_begin(bool young);

/* On any marker: claims some pages and cleans their cards. In a young collection, it also queues
 * their remembered objects for scanning. False if no pages were left to claim. */
bool weft__remembered_some(weft_gc_tracer *tracer);

/* After marking: about how many bytes of old objects were queued. */
size_t weft__remembered_rescanned(void);
