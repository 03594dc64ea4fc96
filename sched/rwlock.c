/* The read-write lock. A writer holds the gate, sets its bit, and waits for the readers to leave.
 * A reader that sees the bit queues at the gate, in turn with the writers. */
#include "base/checked.h"
#include "sched/mutex.h"
#include "sched/park.h"
#include <weft/error.h>

enum { WRITER = 1, READER = 2 };

static const char WHAT[] = "read-write lock";

static weft_mutex *gate_of(weft_rwlock *lock) { return (weft_mutex *)&lock->state[0]; }
static _Atomic uint32_t *users_of(weft_rwlock *lock) { return (_Atomic uint32_t *)&lock->state[1]; }

static int refuse_null(void) { return weft_fail(WEFT_EINVAL, "there is no %s", WHAT); }

static int lock_for_reading(weft_rwlock *lock, const uint64_t *deadline) {
    _Atomic uint32_t *users = users_of(lock);
    for (uint32_t seen = *users; !(seen & WRITER);)
        if (atomic_compare_exchange_weak(users, &seen, seen + READER)) return 0;
    int error = weft__mutex_lock(gate_of(lock), WHAT, deadline);
    if (error) return error;
    *users += READER;
    return weft_mutex_unlock(gate_of(lock));
}

static int leave_as_writer(weft_rwlock *lock) {
    *users_of(lock) -= WRITER;
    return weft_mutex_unlock(gate_of(lock));
}

static int lock_for_writing(weft_rwlock *lock, const uint64_t *deadline) {
    int error = weft__mutex_lock(gate_of(lock), WHAT, deadline);
    if (error) return error;
    _Atomic uint32_t *users = users_of(lock);
    *users += WRITER;
    weft__chaos();
    for (uint32_t seen; !error && (seen = *users) != WRITER;)
        error = weft__park(users, seen, WHAT, deadline);
    if (error) leave_as_writer(lock);
    return error;
}

void weft_rwlock_read(weft_rwlock *lock) { lock_for_reading(lock, NULL); }
void weft_rwlock_write(weft_rwlock *lock) { lock_for_writing(lock, NULL); }
int weft_rwlock_read_until(weft_rwlock *lock, uint64_t deadline) {
    return lock ? lock_for_reading(lock, &deadline) : refuse_null();
}
int weft_rwlock_write_until(weft_rwlock *lock, uint64_t deadline) {
    return lock ? lock_for_writing(lock, &deadline) : refuse_null();
}

int weft_rwlock_unlock(weft_rwlock *lock) {
    if (!lock) return refuse_null();
    _Atomic uint32_t *users = users_of(lock);
    uint32_t seen = *users;
    do {
        if (seen == 0) return weft_fail(WEFT_EINVAL, "the read-write lock is not locked");
        if (seen == WRITER) return leave_as_writer(lock);
    } while (!atomic_compare_exchange_weak(users, &seen, seen - READER));
    if (seen == READER + WRITER) weft_unpark((const uint32_t *)users, 1);
    return 0;
}
