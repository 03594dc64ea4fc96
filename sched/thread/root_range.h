/* Root ranges: memory outside stacks in which the runtime keeps the host's values, such as a
 * channel's buffer. The collector treats every word in one as a possible pointer. */
#pragma once
#include "base/runtime/list.h"

typedef struct weft__root_range {
    weft__link link;
    void *begin;
    size_t size;
    const struct weft_task *owner; /* set before adding, if the record is on that task's stack */
} weft__root_range;

/* Callable from any thread, also under a weft__lock. The record must last until it is removed. */
void weft__root_range_add(weft__root_range *range, void *begin, size_t size);
void weft__root_range_remove(weft__root_range *range);

/* In a pause. */
void weft__root_ranges_visit(void (*visit)(const void *begin, const void *end, void *arg),
                             void *arg);
