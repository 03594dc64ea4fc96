/* Root ranges: memory outside stacks in which the runtime keeps the host's values, such as a
 * channel's buffer. The collector treats every word in one as a possible pointer.
 *
 * A range that only the runtime writes is tracked: it has a write barrier, so that a young
 * collection visits only the words that have changed since the last collection. What the other
 * words point to was marked by that collection, and is old. */
#pragma once
#include "atomics/cpu.h"
#include "atomics/relaxed.h"
#include "base/runtime/list.h"
#include <stdbool.h>
#include <stdint.h>

typedef struct weft__root_range {
    /* The addresses that the next young collection will visit. `changed_end` is 0 if there are
     * none. Between two pauses the interval only widens, so it may be read without a lock. */
    _Atomic uintptr_t changed_begin, changed_end;
    weft__link link, changed_link;
    void *begin;
    size_t size;
    const struct weft_task *owner; /* set before adding, if the record is on that task's stack */
    bool is_tracked;
} weft__root_range;

/* Callable from any thread, also under a weft__lock. The record must last until it is removed. A
 * new tracked range counts as changed throughout. */
void weft__root_range_add(weft__root_range *range, void *begin, size_t size);
void weft__root_range_add_tracked(weft__root_range *range, void *begin, size_t size);
void weft__root_range_remove(weft__root_range *range);

static inline bool weft__root_range_has_changed(const weft__root_range *range, const void *word) {
    return (uintptr_t)word < weft__relaxed_load(&range->changed_end) &&
           (uintptr_t)word >= weft__relaxed_load(&range->changed_begin);
}

void weft__root_range_widen(weft__root_range *range, const void *word);

/* The write barrier of a tracked range. Outside critical sections it must come before the store. A
 * pause in between then forgets the change, but finds the value in the caller's hands and makes it
 * old. */
static inline void weft__root_range_will_change(weft__root_range *range, const void *word) {
    if (weft__unlikely(!weft__root_range_has_changed(range, word)))
        weft__root_range_widen(range, word);
}

/* The ranges are spread over shards, which different threads may visit at once. */
enum { WEFT__ROOT_SHARD_BITS = 5, WEFT__ROOT_SHARDS = 1 << WEFT__ROOT_SHARD_BITS };

/* In a collection's pause, once for each shard: visits all of its ranges if `full`, and otherwise
 * what has changed. Afterwards its tracked ranges count as unchanged. */
void weft__root_ranges_visit(unsigned number, bool full,
                             void (*visit)(const void *begin, const void *end, void *arg),
                             void *arg);
