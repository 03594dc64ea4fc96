/* The mutex: atomics/futex_lock.h's three states, with parking in place of the futex. */
#include "sched/mutex.h"
#include "atomics/futex_lock.h"
#include "base/checked.h"
#include "sched/core.h"
#include "sched/park.h"
#include <weft/error.h>

enum { SPINS = 64 };

static weft__futex_lock *lock_of(weft_mutex *mutex) { return (weft__futex_lock *)mutex; }

int weft__mutex_lock(weft_mutex *mutex, const char *what, const uint64_t *deadline) {
    weft__futex_lock *lock = lock_of(mutex);
    for (int spin = weft__cores() == 1 ? 1 : SPINS; spin > 0; spin--) {
        if (lock->state == WEFT__LOCK_FREE && weft__futex_lock_try(lock)) return 0;
        weft__cpu_relax();
    }
    int error = 0;
    while (!error && atomic_exchange(&lock->state, WEFT__LOCK_CONTENDED) != WEFT__LOCK_FREE)
        error = weft__park(&lock->state, WEFT__LOCK_CONTENDED, what, deadline);
    return error;
}

void weft_mutex_lock(weft_mutex *mutex) {
    if (weft__unlikely(!weft__futex_lock_try(lock_of(mutex))))
        weft__mutex_lock(mutex, "mutex", NULL);
}

int weft_mutex_lock_until(weft_mutex *mutex, uint64_t deadline) {
    return weft__mutex_lock(mutex, "mutex", &deadline);
}

int weft_mutex_unlock(weft_mutex *mutex) {
    uint32_t was = atomic_exchange(&lock_of(mutex)->state, WEFT__LOCK_FREE);
    weft__chaos();
    if (was == WEFT__LOCK_CONTENDED) weft_unpark((const uint32_t *)mutex, 1);
    return was == WEFT__LOCK_FREE ? weft_fail(WEFT_EINVAL, "the mutex is not locked") : 0;
}
