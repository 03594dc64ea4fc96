/* The runtime's general lock. It blocks the thread, so its holder must not suspend its task, and it
 * may be held around malloc and system calls. Waiting for it never delays a collection, but its
 * holder may be stopped, so a pause takes none. An outermost weft__enter may wait for a core, so it
 * comes first. All zero is unlocked. */
#pragma once
#include "atomics/futex_lock.h"

typedef struct weft__lock {
    weft__futex_lock futex;
} weft__lock;

void weft__lock_acquire(weft__lock *lock);
bool weft__lock_acquire_until(weft__lock *lock, uint64_t deadline); /* false if that came first */
static inline bool weft__lock_try(weft__lock *lock) { return weft__futex_lock_try(&lock->futex); }
void weft__lock_release(weft__lock *lock);

/* Runs something slow as a wait for a lock is run, so that it does not delay a collection. */
void weft__run_blocked(void (*block)(void *arg), void *arg);

/* The layer that stops the world says here how a thread blocks without delaying a stop. */
void weft__lock_block_with(void (*run)(void (*block)(void *arg), void *arg));
