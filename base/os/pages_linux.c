/* Address space on Linux. */
#include "base/os/chaos.h"
#include "base/os/pages.h"
#include "base/util/sanitizer.h"
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD_INSTALL = 102 }; /* MADV_GUARD_INSTALL, which older headers lack */

size_t weft__page_size(void) { return (size_t)getpagesize(); }

static void *map(void *wanted, size_t size, int protection) {
    if (weft__chaos_fails()) return NULL;
    void *begin =
        mmap(wanted, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return begin == MAP_FAILED ? NULL : begin;
}

void *weft__pages_map(size_t size) { return map(NULL, size, PROT_READ | PROT_WRITE); }

void *weft__pages_map_records(size_t size) {
    void *begin = weft__pages_map(size);
    if (WEFT__ASAN && begin) __lsan_register_root_region(begin, size);
    return begin;
}

void *weft__pages_map_sparse(size_t size) {
    void *begin = weft__pages_map(size);
    if (begin) madvise(begin, size, MADV_NOHUGEPAGE);
    return begin;
}

/* Only with 4 KiB pages. With 16 or 64 KiB pages, a huge page is 32 or 512 MiB, which is too
 * large. */
void weft__pages_prefer_huge(void *begin, size_t size) {
    if (weft__page_size() == 4096) madvise(begin, size, MADV_HUGEPAGE);
}

void *weft__pages_reserve(size_t size) { return weft__pages_reserve_at(NULL, size); }

void *weft__pages_reserve_at(void *wanted, size_t size) {
    void *begin = map(wanted, size, PROT_NONE);
    if (begin) weft__pages_set_dumpable(begin, size, false);
    if (WEFT__ASAN && begin) __lsan_register_root_region(begin, size);
    return begin;
}

/* If the range stayed a root region, LeakSanitizer would read whatever is mapped there next, guard
 * pages included. */
void weft__pages_unreserve(void *begin, size_t size) {
    if (WEFT__ASAN) __lsan_unregister_root_region(begin, size);
    weft__pages_unmap(begin, size);
}

bool weft__pages_commit(void *begin, size_t size) {
    if (weft__chaos_fails() || mprotect(begin, size, PROT_READ | PROT_WRITE) != 0) return false;
    weft__pages_set_dumpable(begin, size, true);
    return true;
}

void weft__pages_set_dumpable(void *begin, size_t size, bool is_dumpable) {
    madvise(begin, size, is_dumpable ? MADV_DODUMP : MADV_DONTDUMP);
}

void *weft__pages_resize(void *begin, size_t size, size_t new_size) {
    if (weft__chaos_fails()) return NULL;
    void *moved = mremap(begin, size, new_size, MREMAP_MAYMOVE);
    return moved == MAP_FAILED ? NULL : moved;
}

/* An emulator may report success for any advice and then ignore it. It gives itself away by
 * accepting advice that does not exist. */
static bool madvise_is_genuine(void *page) {
    static _Atomic int is_genuine = -1;
    if (is_genuine < 0) is_genuine = madvise(page, 1, -1) != 0;
    return is_genuine;
}

static bool guard_by_advice(void *begin, size_t size) {
    return madvise_is_genuine(begin) && madvise(begin, size, GUARD_INSTALL) == 0;
}

bool weft__pages_guard(void *begin, size_t size) {
    if (weft__chaos_fails()) return false;
    return guard_by_advice(begin, size) || mprotect(begin, size, PROT_NONE) == 0;
}

bool weft__pages_discard(void *begin, size_t size) {
    /* The kernel would round the size up, and discard more. weft__check is above this folder. */
    if (WEFT_CHECKED && ((uintptr_t)begin | size) % weft__page_size() != 0) abort();
    return madvise(begin, size, MADV_DONTNEED) == 0;
}

bool weft__pages_are_mapped(void *begin, size_t size) { return msync(begin, size, MS_ASYNC) == 0; }

void weft__pages_unmap(void *begin, size_t size) { munmap(begin, size); }

uint64_t weft__pages_mapping_limit(void) {
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    if (!file) return UINT64_MAX;
    char line[32];
    uint64_t most = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : UINT64_MAX;
    fclose(file);
    return most;
}

const char *weft__pages_guard_method(void) {
    size_t size = weft__page_size();
    void *page = weft__pages_map(size);
    if (!page) return NULL;
    const char *method = guard_by_advice(page, size) ? "madvise" : "mprotect";
    weft__pages_unmap(page, size);
    return method;
}
