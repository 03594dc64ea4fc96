/* A lock that blocks its thread (Drepper, "Futexes Are Tricky", mutex 3). A zeroed lock is
 * unlocked. */
#pragma once
#include "atomics/futex.h"
#include "atomics/relaxed.h"

typedef struct weft__futex_lock {
    _Atomic uint32_t state;
} weft__futex_lock;

enum { WEFT__LOCK_FREE, WEFT__LOCK_HELD, WEFT__LOCK_CONTENDED };

/* A hint for a spinning thread, which must still call weft__futex_lock_try. */
static inline bool weft__futex_lock_is_free_relaxed(const weft__futex_lock *lock) {
    return weft__relaxed_load(&lock->state) == WEFT__LOCK_FREE;
}

static inline bool weft__futex_lock_try(weft__futex_lock *lock) {
    uint32_t expected = WEFT__LOCK_FREE;
    return atomic_compare_exchange_strong(&lock->state, &expected, WEFT__LOCK_HELD);
}

/* Blocks until the caller has the lock. Returns false if the deadline comes first. */
static inline bool weft__futex_lock_wait(weft__futex_lock *lock, uint64_t deadline) {
    while (atomic_exchange(&lock->state, WEFT__LOCK_CONTENDED) != WEFT__LOCK_FREE)
        if (!weft__futex_wait(&lock->state, WEFT__LOCK_CONTENDED, deadline)) return false;
    return true;
}

static inline void weft__futex_lock_release(weft__futex_lock *lock) {
    if (atomic_exchange(&lock->state, WEFT__LOCK_FREE) == WEFT__LOCK_CONTENDED)
        weft__futex_wake(&lock->state, 1);
}
