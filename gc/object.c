/* Asking about an object, resizing it and freeing it. */
#include "gc/heap/large.h"
#include "gc/heap/local.h"
#include "gc/heap/type.h"
#include "sched/mutator.h"
#include <string.h>
#include <weft/error.h>

/* It does not ask for the slot's state, which a sweep may be rewriting even if the object lives. */
static size_t find(const void *address, void **base) {
    weft__slot slot = weft__slot_now_at(address);
    size_t size = slot.page ? slot.page->slot_size : 0, offset = (uintptr_t)slot.begin % WEFT__PAGE;
    bool in_spare_end = offset > 0 && offset + size > WEFT__PAGE;
    bool found = (uintptr_t)address - (uintptr_t)slot.begin < size && !in_spare_end;
    *base = found ? slot.begin : NULL;
    return found ? size : 0;
}

void *weft_gc_base(const void *address) {
    void *base;
    find(address, &base);
    return base;
}

size_t weft_gc_size(const void *address) { return find(address, &(void *){NULL}); }

size_t weft_gc_inspect(const void *object, weft_gc_type *type) {
    weft__slot slot = weft__slot_now_at(object);
    if (!slot.page || slot.begin != object) return 0;
    if (type) *type = weft__type_shown(slot.page->type);
    return slot.page->slot_size;
}

static int refuse_opaque(const weft__page *page, const char *change) {
    if (weft__type_shown(page->type) != WEFT_GC_OPAQUE) return 0;
    return weft_fail(WEFT_EINVAL, "this %s is opaque, and cannot be %s",
                     weft__types[page->type]->described.name, change);
}

static void *resize(char *object, size_t size) {
    const weft__page *page = weft__slot_now_at(object).page;
    if (!page) __builtin_unreachable(); /* the caller has checked */
    if (refuse_opaque(page, "resized")) return NULL;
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

int weft_gc_free(void *object) {
    weft__slot slot = weft__slot_now_at(object);
    if (!slot.page || slot.begin != object) return object ? weft__space_check_object(object) : 0;
    int error = refuse_opaque(slot.page, "freed by hand");
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return error;
    if (slot.page->use == WEFT__PAGE_LARGE) {
        weft__large_free(slot.page);
    } else if (self->thread->heap) {
        weft__critical_begin(self->thread);
        weft__heap_free(self->thread->heap, slot.page, object);
        weft__critical_end(self->thread);
    }
    weft_gc_keep_alive(object);
    weft__leave(self);
    return 0;
}
