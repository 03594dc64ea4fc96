/* The allocator for the runtime's own records: an arena of jemalloc when the process has it, and
 * the system's otherwise. It takes locks, so it is not for pauses or critical sections. */
#pragma once
#include <stddef.h>

/* Zeroed. On failure, NULL, with weft_last_error set. */
void *weft__alloc(size_t size);
char *weft__copy_text(const char *text);

/* The same, but it sets no error. */
void *weft__alloc_no_error(size_t size);

/* realloc, for a size above 0. It does not zero, and sets no error. */
void *weft__resize_no_error(void *memory, size_t size);

/* NULL is ignored. */
void weft__free(void *memory);
