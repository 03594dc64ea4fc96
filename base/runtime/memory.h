/* The allocator for the runtime's own records: a jemalloc arena if the process has jemalloc, and
 * otherwise malloc. It takes locks, so pauses and critical sections must not use it. */
#pragma once
#include <stddef.h>

/* Zeroed memory, and a copy of a string. On failure, NULL with weft_last_error set. */
void *weft__alloc(size_t size);
char *weft__copy_text(const char *text);

/* weft__alloc, but it leaves weft_last_error unchanged. */
void *weft__alloc_no_error(size_t size);

/* realloc, for a size above 0. It does not zero, and leaves weft_last_error unchanged. */
void *weft__resize_no_error(void *memory, size_t size);

/* NULL is ignored. */
void weft__free(void *memory);
