/* Allocating large objects, and freeing them by hand. */
#include "gc/heap/large.h"
#include "base/os/pages.h"
#include "base/util/sanitizer.h"
#include "gc/heap/local.h"
#include "gc/heap/page.h"
#include "gc/policy.h"
#include "sched/mutator.h"
#include <string.h>

static void describe(weft__page *first, size_t count, size_t size, weft_gc_type type) {
    weft__page_describe(first, type, size);
    for (size_t index = 1; index < count; index++) {
        first[index].use = WEFT__PAGE_REST;
        first[index].back = (uint32_t)index;
    }
}

void *weft__large_alloc(size_t size, weft_gc_type type) {
    size = (size + WEFT__GRANULE - 1) & -(size_t)WEFT__GRANULE;
    size_t count = (size + WEFT__PAGE - 1) / WEFT__PAGE;
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, weft__heap_lock(thread));
    weft__page *first = weft__space_take(count, weft__policy_limit());
    if (first) {
        /* Zeroing may take long, and the marker must not see the old words. So until then it is
         * data. */
        describe(first, count, size, WEFT_GC_DATA);
        if (WEFT__ASAN) __asan_unpoison_memory_region(weft__page_memory(first), count * WEFT__PAGE);
        *weft__page_states(first) = WEFT__SLOT_NEW;
        first->used = true;
    }
    /* Volatile, so that the object is held as a pointer and not as a page to be multiplied out. */
    char *volatile object = first ? weft__page_memory(first) : NULL;
    weft__critical_unlock(thread, weft__heap_lock(thread));
    if (!first) return NULL;

    weft__policy_count(count * WEFT__PAGE);
    if (type == WEFT_GC_DATA) return object;
    for (size_t index = 0; index < count; index++)
        if (first[index].dirty) memset(object + index * WEFT__PAGE, 0, WEFT__PAGE);
    weft__critical_lock(thread, weft__heap_lock(thread));
    weft__page_describe(first, type, size);
    weft__critical_unlock(thread, weft__heap_lock(thread));
    weft__cpu_order_stores(); /* as in heap.c */
    return object;
}

void weft__large_free(weft__page *first) {
    size_t count = weft__page_span(first);
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, weft__heap_lock(thread));
    weft__space_give_now(first, count);
    weft__policy_refund(count * WEFT__PAGE);
    weft__critical_unlock(thread, weft__heap_lock(thread));
}

static weft__page *first_page_of(const char *object) {
    return &weft__space.pages[(size_t)(object - weft__space.base) / WEFT__PAGE];
}

/* With a free slot, no stray word can mark it again. */
weft__page *weft__large_keep(void *object) {
    weft__page *first = first_page_of(object);
    *weft__page_states(first) = WEFT__SLOT_FREE;
    first->kept = true;
    return first;
}

void weft__large_truncate(void *object) {
    weft__page *first = first_page_of(object);
    size_t count = weft__page_span(first), system_page = weft__page_size();
    if (count == 1) return;
    uintptr_t low = ((uintptr_t)object + WEFT__PAGE + system_page - 1) & -system_page;
    uintptr_t high = ((uintptr_t)object + count * WEFT__PAGE) & -system_page;
    if (low < high) weft__pages_discard((void *)low, high - low);
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, weft__heap_lock(thread));
    first->slot_size = WEFT__PAGE;
    weft__space_give_now(first + 1, count - 1);
    weft__policy_refund((count - 1) * WEFT__PAGE);
    weft__critical_unlock(thread, weft__heap_lock(thread));
}
