/* The mutex: a word to park on, which whoever is running takes first unless it is reserved. */
#include "sched/sync/lock.h"
#include "base/runtime/check.h"
#include "sched/run/core.h"
#include "sched/sync/park.h"
#include <weft/error.h>

enum { SPINS = 64 };

/* Unlocking clears CONTENDED and wakes one waiter, which sets it again for the rest. */
enum { HELD = 1, CONTENDED = 2 };

static _Atomic uint32_t *state_of(weft_mutex *mutex) { return (_Atomic uint32_t *)mutex; }

static bool try_lock(weft_mutex *mutex) {
    return atomic_compare_exchange_strong(state_of(mutex), &(uint32_t){0}, HELD);
}

int weft__mutex_lock(weft_mutex *mutex, const char *what, const uint64_t *deadline) {
    _Atomic uint32_t *state = state_of(mutex);
    for (int spin = weft__cores() == 1 ? 1 : SPINS; spin > 0; spin--) {
        if (*state == 0 && try_lock(mutex)) return 0;
        weft__cpu_relax();
    }
    weft__contender self = {0};
    int error = 0;
    while (!error) {
        uint32_t seen = *state;
        bool takes = (seen & ~CONTENDED) == self.reserved;
        uint32_t reserves = self.overdue ? ~seen & WEFT__RESERVED : 0;
        uint32_t next = CONTENDED | (takes ? HELD : seen | reserves);
        if (!atomic_compare_exchange_weak(state, &seen, next)) continue;
        if (takes) return 0;
        self.reserved |= reserves;
        error = weft__contend(&self, state, next, what, deadline);
    }
    if (self.reserved) {
        *state -= WEFT__RESERVED;
        weft_unpark(weft__contenders(state, 0), 1);
    }
    return error;
}

void weft_mutex_lock(weft_mutex *mutex) {
    if (weft__unlikely(!try_lock(mutex))) weft__mutex_lock(mutex, "mutex", NULL);
}

int weft_mutex_lock_until(weft_mutex *mutex, uint64_t deadline) {
    if (!mutex) return weft_fail(WEFT_EINVAL, "there is no mutex to lock");
    return weft__mutex_lock(mutex, "mutex", &deadline);
}

static int refuse_unlock(const weft_mutex *mutex) {
    return weft_fail(WEFT_EINVAL,
                     mutex ? "the mutex is not locked" : "there is no mutex to unlock");
}

int weft__mutex_check_locked(weft_mutex *mutex) {
    return mutex && (*state_of(mutex) & HELD) ? 0 : refuse_unlock(mutex);
}

int weft_mutex_unlock(weft_mutex *mutex) {
    if (!mutex) return refuse_unlock(mutex);
    _Atomic uint32_t *state = state_of(mutex);
    uint32_t was = HELD;
    while (weft__unlikely(!atomic_compare_exchange_weak(state, &was, was & WEFT__RESERVED)))
        if (!(was & HELD)) return refuse_unlock(mutex);
    weft__chaos();
    if (was != HELD) weft_unpark(weft__contenders(state, was), 1);
    return 0;
}
