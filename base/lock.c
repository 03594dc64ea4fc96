/* The runtime's general lock. */
#include "base/lock.h"
#include "atomics/cpu.h"
#include "atomics/relaxed.h"

enum { SPINS = 100 };

static void run_plainly(void (*block)(void *), void *arg) { block(arg); }

/* Set once, before main. */
static void (*run_blocked)(void (*block)(void *), void *arg) = run_plainly;

void weft__lock_block_with(void (*run)(void (*block)(void *), void *arg)) { run_blocked = run; }

static void block_on(void *futex) { weft__futex_lock_wait(futex); }

void weft__lock_acquire(weft__lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (weft__peek(&lock->futex.state) == WEFT__LOCK_FREE && weft__futex_lock_try(&lock->futex))
            return;
        weft__cpu_relax();
    }
    run_blocked(block_on, &lock->futex);
}

void weft__lock_release(weft__lock *lock) { weft__futex_lock_release(&lock->futex); }
