/* Asking about an object, and resizing it. */
#include "base/sanitizer.h"
#include "gc/space.h"
#include "sched/call.h"
#include <string.h>

/* About an address with no live object, this reads what other threads are changing. */
WEFT__UNSANITIZED static size_t find(const void *address, void **base) {
    weft__slot slot = weft__slot_now_at(address);
    bool found = slot.page && *(const volatile uint8_t *)slot.state != WEFT__SLOT_FREE &&
                 (size_t)((const char *)address - slot.begin) < slot.page->slot_size;
    *base = found ? slot.begin : NULL;
    return found ? slot.page->slot_size : 0;
}

void *weft_gc_base(const void *address) {
    void *base;
    find(address, &base);
    return base;
}

size_t weft_gc_size(const void *address) { return find(address, &(void *){NULL}); }

static void *resize(char *object, size_t size) {
    const weft__page *page = weft__slot_now_at(object).page;
    if (!page) __builtin_unreachable(); /* the caller has checked */
    size_t old_size = page->slot_size;
    if (size <= old_size && (size > old_size / 2 || old_size == WEFT__GRANULE)) {
        if (page->type != WEFT_GC_DATA) memset(object + size, 0, old_size - size);
        return object;
    }
    void *copy = weft_gc_alloc_typed(page->type, size);
    if (copy) weft_gc_copy(copy, object, size < old_size ? size : old_size);
    return copy;
}

void *weft_gc_realloc(void *object, size_t size) {
    if (!object) return weft_gc_alloc(size);
    int error = weft__space_check_object(object);
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return NULL;
    void *resized = resize(object, size);
    weft__leave(self);
    return resized;
}
