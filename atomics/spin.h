/* A test-and-test-and-set spin lock, for sections of a few instructions. A zeroed lock is
 * unlocked. */
#pragma once
#include "atomics/cpu.h"
#include "atomics/futex.h"

typedef struct weft__spin {
    atomic_bool held;
} weft__spin;

/* One step of a busy wait; *round starts at 0. Later steps yield the processor, because the awaited
 * thread may have been preempted. */
static inline void weft__spin_pause(unsigned *round) {
    if (++*round < 128)
        weft__cpu_relax();
    else
        weft__futex_yield();
}

static inline void weft__spin_lock(weft__spin *lock) {
    unsigned round = 0;
    /* Acquire pairs with the release in weft__spin_unlock; the relaxed load only waits. */
    while (weft__unlikely(atomic_exchange_explicit(&lock->held, true, memory_order_acquire)))
        while (atomic_load_explicit(&lock->held, memory_order_relaxed)) weft__spin_pause(&round);
}

/* For a child process after fork(). There a held lock means that one of the parent's other threads
 * was changing the guarded data, which may be inconsistent. */
static inline bool weft__spin_is_held(const weft__spin *lock) { return lock->held; }

static inline void weft__spin_unlock(weft__spin *lock) {
    atomic_store_explicit(&lock->held, false, memory_order_release);
}
