/* Address space. These take no lock in the process and set no error but errno, so they may be used
 * in pauses and critical sections. Addresses and sizes are multiples of the page size. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

size_t weft__page_size(void);

/* Zeroed memory that costs nothing until touched, or NULL. */
void *weft__pages_map(size_t size);

/* The same for records that may hold the only pointer to allocated memory. Never unmapped. */
void *weft__pages_map_records(size_t size);

/* The same for memory of which little will be touched, so without huge pages. */
void *weft__pages_map_sparse(size_t size);

/* Asks for huge pages where they fit. */
void weft__pages_prefer_huge(void *begin, size_t size);

/* Address space that faults until it is committed, or NULL. */
void *weft__pages_reserve(size_t size);
bool weft__pages_commit(void *begin, size_t size);
void weft__pages_unreserve(void *begin, size_t size); /* the whole of one */

/* weft__pages_reserve, at this address if it is free, and otherwise anywhere. */
void *weft__pages_reserve_at(void *wanted, size_t size);

/* Whether pages go in a core file. Reserved ones do not, or gdb's gcore would write them all. */
void weft__pages_set_dumpable(void *begin, size_t size, bool shows);

/* Resizes a mapping, which may move. NULL leaves it as it was. */
void *weft__pages_resize(void *begin, size_t size, size_t new_size);

/* Makes pages fault. Before Linux 6.13 this costs two of the process's limited mappings. */
bool weft__pages_guard(void *begin, size_t size);

/* Gives the memory back, unless it is locked. The pages then read as zero, and guards stay. */
bool weft__pages_discard(void *begin, size_t size);

bool weft__pages_are_mapped(void *begin, size_t size);
void weft__pages_unmap(void *begin, size_t size);

/* How weft__pages_guard works here, in a word, or NULL if no page could be mapped to try. */
const char *weft__pages_guard_method(void);

/* How many mappings the process may have, or UINT64_MAX. Unlike the rest, this allocates. */
uint64_t weft__pages_mapping_limit(void);
