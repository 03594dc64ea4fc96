/* The counted malloc. Each block starts with its size. */
#include "base/runtime/memory.h"
#include <weft/error.h>
#include <weft/gc.h>

enum { HEADER = 16 };

void *weft_realloc(void *memory, size_t size) {
    size_t *old = memory ? (size_t *)((char *)memory - HEADER) : NULL, old_size = old ? *old : 0;
    size_t *block = size < PTRDIFF_MAX ? weft__resize_no_error(old, HEADER + size) : NULL;
    if (!block) {
        weft_fail(WEFT_ENOMEM, "out of memory for %zu bytes outside the heap", size);
        return NULL;
    }
    *block = size;
    weft_gc_count_outside((ptrdiff_t)size - (ptrdiff_t)old_size);
    return (char *)block + HEADER;
}

void *weft_malloc(size_t size) { return weft_realloc(NULL, size); }

void weft_free(void *memory) {
    if (!memory) return;
    size_t *block = (size_t *)((char *)memory - HEADER);
    weft_gc_count_outside(-(ptrdiff_t)*block);
    weft__free(block);
}
