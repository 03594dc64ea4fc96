/* Condition variables: a count of signals to park on. A woken waiter does not touch it again, so it
 * may be freed straight after a broadcast. */
#include "sched/park.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

static _Atomic uint32_t *signals_of(weft_cond *cond) { return (_Atomic uint32_t *)cond; }

int weft_cond_wait_until(weft_cond *cond, weft_mutex *mutex, uint64_t deadline) {
    if (!cond) return weft_fail(WEFT_EINVAL, "there is no condition to wait for");
    uint32_t seen = *signals_of(cond);
    int error = weft_mutex_unlock(mutex);
    if (error) return error;
    error = weft__park(signals_of(cond), seen, "condition", &deadline);
    weft_mutex_lock(mutex);
    return error;
}

int weft_cond_wait(weft_cond *cond, weft_mutex *mutex) {
    return weft_cond_wait_until(cond, mutex, WEFT_FOREVER);
}

static void wake(weft_cond *cond, size_t count) {
    ++*signals_of(cond);
    weft_unpark((const uint32_t *)cond, count);
}

void weft_cond_signal(weft_cond *cond) { wake(cond, 1); }
void weft_cond_broadcast(weft_cond *cond) { wake(cond, SIZE_MAX); }
