/* Condition variables. Waiters park on the condition's address, and nothing ever reads or writes
 * its memory. So it may be freed as soon as its waiters have been woken. */
#include "sched/sync/lock.h"
#include "sched/sync/park.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

typedef struct guard {
    weft_mutex *mutex;
    bool is_unlocked;
} guard;

static void unlock(void *arg) {
    guard *self = arg;
    self->is_unlocked = weft_mutex_unlock(self->mutex) == 0;
}

/* The waiter is queued before the mutex is unlocked, so the mutex's next holder cannot miss it. */
int weft_cond_wait_until(weft_cond *cond, weft_mutex *mutex, uint64_t deadline) {
    if (!cond) return weft_fail(WEFT_EINVAL, "there is no condition to wait for");
    int error = weft__mutex_check_locked(mutex);
    if (error) return error;
    guard held = {mutex};
    error = weft__park_and_call(cond, unlock, &held, "condition", deadline);
    if (held.is_unlocked) weft_mutex_lock(mutex);
    return error;
}

int weft_cond_wait(weft_cond *cond, weft_mutex *mutex) {
    return weft_cond_wait_until(cond, mutex, WEFT_FOREVER);
}

void weft_cond_signal(weft_cond *cond) { weft_unpark((const uint32_t *)cond, 1); }
void weft_cond_broadcast(weft_cond *cond) { weft_unpark((const uint32_t *)cond, SIZE_MAX); }
