/* Which pages are taken, and where the lowest free span of a given length is. The caller does the
 * locking. Pages are named by their index. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes the map cover the pages below `end`. New pages are free. False when out of memory. */
bool weft__free_map_grow(size_t end);

/* The first page of the lowest free span of `count` pages. Pages that the map does not cover count
 * as free. */
size_t weft__free_map_find(size_t count);

/* The span must be covered, and all its pages must be in the opposite state. */
void weft__free_map_set(size_t first, size_t count, bool taken);

/* A bit for each of the 64 pages from 64 * group on, set if the page is taken. */
uint64_t weft__free_map_taken(size_t group);
