/* Address space on Windows, which has no overcommit: usable pages count against the system's commit
 * limit whether or not they are touched. It also has no huge pages that a program gets unasked. */
#include "base/os/chaos.h"
#include "base/os/pages.h"
#include <windows.h>

size_t weft__page_size(void) { return 4096; }

static void *allocate(void *wanted, size_t size, DWORD how) {
    return weft__chaos_fails() ? NULL : VirtualAlloc(wanted, size, how, PAGE_READWRITE);
}

void *weft__pages_map(size_t size) { return allocate(NULL, size, MEM_RESERVE | MEM_COMMIT); }
void *weft__pages_map_records(size_t size) { return weft__pages_map(size); }
void *weft__pages_map_sparse(size_t size) { return weft__pages_map(size); }
void *weft__pages_reserve(size_t size) { return allocate(NULL, size, MEM_RESERVE); }
bool weft__pages_commit(void *begin, size_t size) { return allocate(begin, size, MEM_COMMIT); }

void *weft__pages_reserve_at(void *wanted, size_t size) {
    void *begin = allocate(wanted, size, MEM_RESERVE);
    return begin ? begin : weft__pages_reserve(size);
}

/* A reservation can only be released as a whole, so the rest of this one stays. */
void *weft__pages_map_aligned_records(size_t size) {
    char *reserved = weft__pages_reserve(2 * size);
    if (!reserved) return NULL;
    char *begin = reserved + -(uintptr_t)reserved % size;
    if (weft__pages_commit(begin, size)) return begin;
    weft__pages_unmap(reserved, 2 * size);
    return NULL;
}

bool weft__pages_unmap(void *begin, size_t size) {
    (void)size;
    return VirtualFree(begin, 0, MEM_RELEASE);
}

void weft__pages_unreserve(void *begin, size_t size) { weft__pages_unmap(begin, size); }

void weft__pages_unmap_records(void *begin, size_t size) {
    MEMORY_BASIC_INFORMATION region;
    if (VirtualQuery(begin, &region, sizeof region)) weft__pages_unmap(region.AllocationBase, size);
}

void *weft__pages_resize(void *begin, size_t size, size_t new_size) {
    void *moved = weft__pages_map(new_size);
    if (!moved) return NULL;
    memcpy(moved, begin, size < new_size ? size : new_size);
    weft__pages_unmap(begin, size);
    return moved;
}

/* Decommitting would make other threads' reads fault, and committing again could fail. After a
 * reset the system may keep the contents or drop them, so they are zeroed first. Unlocking pages
 * that are not locked takes them out of the working set. Zeroing makes untouched pages resident,
 * so it goes in steps. */
bool weft__pages_discard(void *begin, size_t size) {
    enum { STEP = 1 << 20 };
    bool is_reset = true;
    for (size_t done = 0; done < size; done += STEP) {
        char *part = (char *)begin + done;
        size_t length = size - done < STEP ? size - done : STEP;
        memset(part, 0, length);
        is_reset &= VirtualAlloc(part, length, MEM_RESET, PAGE_READWRITE) != NULL;
        VirtualUnlock(part, length);
    }
    return is_reset;
}

void weft__pages_prefer_huge(void *begin, size_t size) { (void)begin, (void)size; }
void weft__pages_avoid_huge(void *begin, size_t size) { (void)begin, (void)size; }

void weft__pages_prefault_each(const weft__page_range *ranges, size_t count) {
    (void)ranges, (void)count;
}

void weft__pages_set_dumpable(void *begin, size_t size, bool is_dumpable) {
    (void)begin, (void)size, (void)is_dumpable;
}

const char *weft__pages_guard_method(void) { return "PAGE_GUARD"; }
uint64_t weft__pages_mapping_limit(void) { return UINT64_MAX; }
