/* One-time initialization. */
#pragma once
#include "atomics/futex.h"
#include "base/os/system.h"

/* Starts zeroed. While the function runs, it has the id of the process. */
typedef _Atomic uint32_t weft__once;

/* Calls fn the first time only, and other callers wait until fn has returned. If a fork() has
 * interrupted fn, the child calls it again. musl's pthread_once would wait for ever there. */
static inline void weft__once_run(weft__once *once, void (*fn)(void)) {
    for (uint32_t seen; (seen = *once) != UINT32_MAX;) {
        uint32_t own = (uint32_t)weft__process_id();
        if (seen == own) {
            weft__futex_wait(once, own, UINT64_MAX);
        } else if (atomic_compare_exchange_strong(once, &seen, own)) {
            fn();
            *once = UINT32_MAX;
            weft__futex_wake(once, INT32_MAX);
        }
    }
}
