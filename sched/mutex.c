/* The mutex: atomics/futex_lock.h's three states, with parking in place of the futex. */
#include "atomics/futex_lock.h"
#include "base/checked.h"
#include "sched/call.h"
#include "sched/core.h"
#include "sched/park.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

enum { SPINS = 64 };

static weft__futex_lock *lock_of(weft_mutex *mutex) { return (weft__futex_lock *)mutex; }

__attribute__((noinline)) static void lock_slowly(weft__futex_lock *lock) {
    for (int spin = weft__cores() == 1 ? 0 : SPINS; spin > 0; spin--) {
        weft__cpu_relax();
        if (lock->state == WEFT__LOCK_FREE && weft__futex_lock_try(lock)) return;
    }
    int error;
    weft_task *self = weft__enter(&error);
    while (atomic_exchange(&lock->state, WEFT__LOCK_CONTENDED) != WEFT__LOCK_FREE) {
        if (self)
            weft__park(self, &lock->state, WEFT__LOCK_CONTENDED, "mutex", WEFT_FOREVER);
        else
            weft__futex_yield(); /* the thread could not attach, and locking cannot fail */
    }
    if (self) weft__leave(self);
}

void weft_mutex_lock(weft_mutex *mutex) {
    if (weft__unlikely(!weft__futex_lock_try(lock_of(mutex)))) lock_slowly(lock_of(mutex));
}

int weft_mutex_unlock(weft_mutex *mutex) {
    uint32_t was = atomic_exchange(&lock_of(mutex)->state, WEFT__LOCK_FREE);
    weft__chaos();
    if (was == WEFT__LOCK_CONTENDED) weft_unpark((const uint32_t *)mutex, 1);
    return was == WEFT__LOCK_FREE ? weft_fail(WEFT_EINVAL, "the mutex is not locked") : 0;
}
