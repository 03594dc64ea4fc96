/* Semaphores: a count of permits to park on. */
#include "sched/sync/park.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

static _Atomic uint32_t *permits_of(weft_semaphore *semaphore) {
    return (_Atomic uint32_t *)semaphore;
}

int weft_semaphore_acquire_until(weft_semaphore *semaphore, uint64_t deadline) {
    if (!semaphore) return weft_fail(WEFT_EINVAL, "there is no semaphore to acquire");
    _Atomic uint32_t *permits = permits_of(semaphore);
    weft__contender self = {0};
    int error = 0;
    while (!error) {
        uint32_t seen = *permits;
        if ((seen & WEFT__RESERVED) == self.reserved && seen != self.reserved) {
            if (atomic_compare_exchange_weak(permits, &seen, seen - self.reserved - 1)) break;
        } else if (self.overdue && seen == 0) {
            if (atomic_compare_exchange_weak(permits, &seen, WEFT__RESERVED))
                self.reserved = WEFT__RESERVED;
        } else {
            error = weft__contend(&self, permits, seen, "semaphore", &deadline);
        }
    }
    if (self.reserved) {
        if (error) *permits -= WEFT__RESERVED;
        weft_unpark(weft__contenders(permits, 0), *permits & ~WEFT__RESERVED);
    }
    return error;
}

int weft_semaphore_acquire(weft_semaphore *semaphore) {
    return weft_semaphore_acquire_until(semaphore, WEFT_FOREVER);
}

int weft_semaphore_release(weft_semaphore *semaphore, uint32_t permits) {
    if (!semaphore) return weft_fail(WEFT_EINVAL, "there is no semaphore to release");
    uint32_t seen = *permits_of(semaphore);
    do {
        if (permits > INT32_MAX - (seen & ~WEFT__RESERVED))
            return weft_fail(WEFT_EINVAL, "a semaphore holds at most %d permits", INT32_MAX);
    } while (!atomic_compare_exchange_weak(permits_of(semaphore), &seen, seen + permits));
    weft_unpark(weft__contenders(permits_of(semaphore), seen), permits);
    return 0;
}
