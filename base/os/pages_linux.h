/* More of virtual memory, for the *_linux files only. The conventions are those of pages.h. */
#pragma once
#include "base/os/pages.h"

/* Makes every access to the pages fault, until they are unmapped. Before Linux 6.13 this adds two
 * mappings, which count against weft__pages_mapping_limit. */
bool weft__pages_guard(void *begin, size_t size);

/* Guards one range or more, by a method that adds no mapping. False if the system has no such
 * method or it failed, which may leave some of the ranges guarded. */
bool weft__pages_guard_in_place(const weft__page_range *ranges, size_t count);

/* weft__pages_discard for several ranges. Guard pages among them stay guards. */
void weft__pages_discard_each(const weft__page_range *ranges, size_t count);

/* Whether the whole range is mapped, with any protection. */
bool weft__pages_are_mapped(void *begin, size_t size);
