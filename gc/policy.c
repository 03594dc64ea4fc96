/* A collection is due when as much has been allocated as the last one had to trace, so that the
 * work for each allocated byte stays level. Stacks and outside memory count on both sides. */
#include "gc/policy.h"
#include "atomics/cpu.h"
#include "base/cgroup.h"
#include "base/pages.h"
#include "gc/space.h"
#include <stdalign.h>
#include <weft/gc.h>

enum { SMALLEST_BUDGET = 8 << 20 };

static const weft__setting_word automatic[] = {{"auto", 0}, {0}};
weft__setting weft__heap_limit = {"heap_limit",      WEFT__SETTING_SIZE, 1 << 20,
                                  UINT64_C(1) << 44, automatic,          .live = true};

static size_t default_limit;
static _Atomic size_t budget = SMALLEST_BUDGET;
static alignas(WEFT__CACHE_LINE) _Atomic size_t allocated;
/* The lowest level since the last collection is what survived it, as finalizers free the rest. */
static _Atomic int64_t outside, lowest_outside;

size_t weft__policy_start(void) {
    size_t machine = weft__physical_memory(), container = weft__cgroup_memory();
    /* The rest is for stacks, the states of slots, and the host's own memory. */
    default_limit = (container < machine ? container : machine) / 4 * 3;
    /* Twice as much, since large objects leave gaps. */
    return 2 * (weft__heap_limit.value > machine ? weft__heap_limit.value : machine);
}

size_t weft__policy_limit(void) {
    size_t limit = weft__peek(&weft__heap_limit.value);
    if (limit == 0) limit = default_limit;
    return limit < weft__space_size() ? limit : weft__space_size();
}

void weft__policy_count(size_t bytes) {
    atomic_fetch_add_explicit(&allocated, bytes, memory_order_relaxed); /* only a count */
}

size_t weft__policy_overdraft(void) {
    int64_t kept = weft__peek(&lowest_outside), grown = weft__peek(&outside) - kept;
    size_t spent = weft__peek(&allocated) + (grown > 0 ? grown : 0);
    size_t allowed = weft__peek(&budget) + (kept > 0 ? kept : 0);
    return spent < allowed ? 0 : spent / allowed;
}

void weft__policy_reset(size_t traced) {
    allocated = 0;
    lowest_outside = outside;
    budget = traced > SMALLEST_BUDGET ? traced : SMALLEST_BUDGET;
}

size_t weft__policy_spare(void) {
    size_t used = weft__space_used(), limit = weft__policy_limit(), wanted = budget / 2 * 3;
    size_t room = used < limit ? limit - used : 0;
    return wanted < room ? wanted : room;
}

int64_t weft__policy_outside(void) { return outside; }

void weft_gc_count_outside(ptrdiff_t bytes) {
    int64_t level = atomic_fetch_add(&outside, bytes) + bytes, lowest = lowest_outside;
    while (level < lowest && !atomic_compare_exchange_weak(&lowest_outside, &lowest, level)) {
    }
}
