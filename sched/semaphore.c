/* Semaphores: a count of permits to park on. */
#include "sched/park.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

static _Atomic uint32_t *permits_of(weft_semaphore *semaphore) {
    return (_Atomic uint32_t *)semaphore;
}

int weft_semaphore_acquire_until(weft_semaphore *semaphore, uint64_t deadline) {
    _Atomic uint32_t *permits = permits_of(semaphore);
    int error = 0;
    while (!error) {
        for (uint32_t seen = *permits; seen > 0;)
            if (atomic_compare_exchange_weak(permits, &seen, seen - 1)) return 0;
        error = weft__park(permits, 0, "semaphore", &deadline);
    }
    return error;
}

int weft_semaphore_acquire(weft_semaphore *semaphore) {
    return weft_semaphore_acquire_until(semaphore, WEFT_FOREVER);
}

int weft_semaphore_release(weft_semaphore *semaphore, uint32_t permits) {
    uint32_t seen = *permits_of(semaphore);
    do {
        if (permits > INT32_MAX - seen)
            return weft_fail(WEFT_EINVAL, "a semaphore holds at most %d permits", INT32_MAX);
    } while (!atomic_compare_exchange_weak(permits_of(semaphore), &seen, seen + permits));
    weft_unpark((const uint32_t *)semaphore, permits);
    return 0;
}
