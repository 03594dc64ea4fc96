/* Virtual memory. These functions take no user-space lock and never set weft_last_error, so pauses
 * and critical sections may use them. Addresses are page-aligned. Mapping and unmapping round a
 * size up to whole pages; the other functions need whole pages. Functions that return a pointer
 * give NULL on failure, and those that return bool give false. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

size_t weft__page_size(void);

typedef struct weft__page_range {
    void *begin;
    size_t size;
} weft__page_range;

/* Readable, writable, zeroed memory, which takes no physical memory until it is touched. */
void *weft__pages_map(size_t size);

/* weft__pages_map for records that may hold the only pointer to a malloc block, so LeakSanitizer
 * must scan them. Only the second function may unmap the mapping, and only as a whole. */
void *weft__pages_map_records(size_t size);
void weft__pages_unmap_records(void *begin, size_t size);

/* weft__pages_map_records, at an address that is a multiple of the size, a power of two. */
void *weft__pages_map_aligned_records(size_t size);

/* weft__pages_map for memory of which little will be touched, so huge pages are turned off. */
void *weft__pages_map_sparse(size_t size);

/* Hints to use huge pages for the range, or not to. They may do nothing. */
void weft__pages_prefer_huge(void *begin, size_t size);
void weft__pages_avoid_huge(void *begin, size_t size);

/* A hint that the pages are about to be written, which saves a fault for each. */
void weft__pages_prefault_each(const weft__page_range *ranges, size_t count);

/* Reserves address space, which faults on any access. Committing part of it makes that part like
 * the result of weft__pages_map. Unreserving takes a whole reservation. */
void *weft__pages_reserve(size_t size);
bool weft__pages_commit(void *begin, size_t size);
void weft__pages_unreserve(void *begin, size_t size);

/* weft__pages_reserve, at this address if it is free, and otherwise anywhere. */
void *weft__pages_reserve_at(void *wanted, size_t size);

/* Sets whether the pages are written to a core file. It may do nothing. Reserved pages are left out
 * until they are committed, because gdb's gcore would write them all. */
void weft__pages_set_dumpable(void *begin, size_t size, bool is_dumpable);

/* Resizes a whole mapping from weft__pages_map, and keeps its contents. The mapping may move. On
 * failure it is unchanged. */
void *weft__pages_resize(void *begin, size_t size, size_t new_size);

/* Returns the physical memory to the system. The pages stay usable and read as zero. False
 * if the host has locked the pages in memory. */
bool weft__pages_discard(void *begin, size_t size);

/* Takes a whole mapping. Linux's files may also pass part of one, which fails if it would split the
 * mapping while the process is at its limit of mappings. */
bool weft__pages_unmap(void *begin, size_t size);

/* The name of the technique by which stacks are guarded, or NULL if no page could be mapped to find
 * out. */
const char *weft__pages_guard_method(void);

/* How many mappings the process may have, or UINT64_MAX if that is unknown. */
uint64_t weft__pages_mapping_limit(void);
