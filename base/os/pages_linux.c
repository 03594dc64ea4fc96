/* Address space on Linux. */
#include "base/os/pages_linux.h"
#include "base/os/chaos.h"
#include "base/os/proc_linux.h"
#include "base/os/race.h"
#include "base/util/valgrind.h"
#include <assert.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* MADV_POPULATE_WRITE, MADV_GUARD_INSTALL and PIDFD_SELF_THREAD, which older headers lack. */
enum { POPULATE_WRITE = 23, GUARD_INSTALL = 102, SELF_THREAD = -10000 };

size_t weft__page_size(void) { return (size_t)getpagesize(); }

static void *map(void *wanted, size_t size, int protection) {
    if (weft__chaos_fails()) return NULL;
    WEFT__RACE_IGNORE;
    void *begin =
        mmap(wanted, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return begin == MAP_FAILED ? NULL : begin;
}

void *weft__pages_map(size_t size) { return map(NULL, size, PROT_READ | PROT_WRITE); }

void *weft__pages_map_records(size_t size) {
    void *begin = weft__pages_map(size);
    if (weft__has_lsan() && begin) __lsan_register_root_region(begin, size);
    return begin;
}

void weft__pages_unmap_records(void *begin, size_t size) {
    if (weft__has_lsan()) __lsan_unregister_root_region(begin, size);
    weft__pages_unmap(begin, size);
}

void *weft__pages_map_aligned_records(size_t size) {
    char *mapped = weft__pages_map(2 * size);
    if (!mapped) return NULL;
    size_t before = -(uintptr_t)mapped % size;
    if (before) munmap(mapped, before);
    munmap(mapped + before + size, size - before);
    if (weft__has_lsan()) __lsan_register_root_region(mapped + before, size);
    return mapped + before;
}

void weft__pages_avoid_huge(void *begin, size_t size) { madvise(begin, size, MADV_NOHUGEPAGE); }

void *weft__pages_map_sparse(size_t size) {
    void *begin = weft__pages_map(size);
    if (begin) weft__pages_avoid_huge(begin, size);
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
    if (weft__has_lsan() && begin) __lsan_register_root_region(begin, size);
    return begin;
}

/* If the range stayed a root region, LeakSanitizer would read whatever is mapped there next, guard
 * pages included. */
void weft__pages_unreserve(void *begin, size_t size) {
    if (weft__has_lsan()) __lsan_unregister_root_region(begin, size);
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

/* Gives the advice for all the ranges in one call, which Linux 6.15 and later can do without a
 * descriptor. False if that failed, perhaps after some of the ranges. */
static bool advise_at_once(const weft__page_range *ranges, size_t count, int advice) {
    static_assert(sizeof *ranges == sizeof(struct iovec) &&
                      offsetof(weft__page_range, size) == offsetof(struct iovec, iov_len),
                  "a range is an iovec");
    static _Atomic bool is_missing;
    if (count == 0) return true;
    if (is_missing || weft__on_valgrind()) return false; /* which warns of a call that it lacks */
    size_t size = 0;
    for (size_t index = 0; index < count; index++) size += ranges[index].size;
    long done = syscall(SYS_process_madvise, (long)SELF_THREAD, ranges, count, (long)advice, 0L);
    if (done < 0 && (errno == EBADF || errno == ENOSYS || errno == EPERM)) is_missing = true;
    return (size_t)done == size;
}

/* The first range goes through plain madvise, which shows whether this mapping takes the advice. */
bool weft__pages_guard_in_place(const weft__page_range *ranges, size_t count) {
    if (weft__chaos_fails() || !guard_by_advice(ranges->begin, ranges->size)) return false;
    for (size_t index = 0; index < count; index++)
        weft__valgrind_forbid(ranges[index].begin, ranges[index].size);
    if (advise_at_once(ranges + 1, count - 1, GUARD_INSTALL)) return true;
    for (size_t index = 1; index < count; index++)
        if (!guard_by_advice(ranges[index].begin, ranges[index].size)) return false;
    return true;
}

/* A call for each range would cost more than the faults. */
void weft__pages_prefault_each(const weft__page_range *ranges, size_t count) {
    advise_at_once(ranges, count, POPULATE_WRITE);
}

void weft__pages_discard_each(const weft__page_range *ranges, size_t count) {
    if (advise_at_once(ranges, count, MADV_DONTNEED)) return;
    for (size_t index = 0; index < count; index++)
        weft__pages_discard(ranges[index].begin, ranges[index].size);
}

bool weft__pages_discard(void *begin, size_t size) {
    /* The kernel would round the size up, and discard more. weft__check is above this folder. */
    if (WEFT_CHECKED && ((uintptr_t)begin | size) % weft__page_size() != 0) abort();
    return madvise(begin, size, MADV_DONTNEED) == 0;
}

bool weft__pages_are_mapped(void *begin, size_t size) {
    WEFT__VALGRIND_QUIET;
    return msync(begin, size, MS_ASYNC) == 0;
}

bool weft__pages_unmap(void *begin, size_t size) { return munmap(begin, size) == 0; }

uint64_t weft__pages_mapping_limit(void) {
    char line[32];
    if (!weft__read_kernel_file("/proc/sys/vm/max_map_count", line, sizeof line)) return UINT64_MAX;
    return strtoull(line, NULL, 10);
}

const char *weft__pages_guard_method(void) {
    size_t size = weft__page_size();
    void *page = weft__pages_map(size);
    if (!page) return NULL;
    const char *method = guard_by_advice(page, size) ? "madvise" : "mprotect";
    weft__pages_unmap(page, size);
    return method;
}
