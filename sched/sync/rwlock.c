/* The read-write lock. A writer holds the gate, sets WRITER, and waits for the readers to leave.
 * A reader that sees WRITER queues at the gate, in turn with the writers.
 *
 * A writer that leaves opens the gate first and clears WRITER last, and the next one through the
 * gate waits for that. So nobody can take the lock, and then free it, while the writer still has a
 * word to change. */
#include "base/runtime/check.h"
#include "sched/sync/lock.h"
#include "sched/sync/park.h"
#include <weft/error.h>

/* The bits of the users' word. AWAITED says that the gate's holder is parked until WRITER clears.
 */
enum { WRITER = 1, AWAITED = 2, READER = 4 };

static const char WHAT[] = "read-write lock";

static weft_mutex *gate_of(weft_rwlock *lock) { return (weft_mutex *)&lock->state[0]; }
static _Atomic uint32_t *users_of(weft_rwlock *lock) { return (_Atomic uint32_t *)&lock->state[1]; }

static int refuse_null(void) { return weft_fail(WEFT_EINVAL, "there is no %s", WHAT); }

static int pass_gate(weft_rwlock *lock, const uint64_t *deadline) {
    int error = weft__mutex_lock(gate_of(lock), WHAT, deadline);
    _Atomic uint32_t *users = users_of(lock);
    for (uint32_t seen; !error && ((seen = *users) & WRITER);)
        if (atomic_compare_exchange_weak(users, &seen, seen | AWAITED))
            weft__park(users, seen | AWAITED, WHAT, NULL);
    return error;
}

static int lock_for_reading(weft_rwlock *lock, const uint64_t *deadline) {
    _Atomic uint32_t *users = users_of(lock);
    for (uint32_t seen = *users; !(seen & WRITER);)
        if (atomic_compare_exchange_weak(users, &seen, seen + READER)) return 0;
    int error = pass_gate(lock, deadline);
    if (error) return error;
    *users += READER;
    return weft_mutex_unlock(gate_of(lock));
}

static int leave_as_writer(weft_rwlock *lock) {
    _Atomic uint32_t *users = users_of(lock);
    int error = weft_mutex_unlock(gate_of(lock));
    weft__chaos();
    if (atomic_fetch_and(users, ~(uint32_t)(WRITER | AWAITED)) & AWAITED)
        weft_unpark((const uint32_t *)users, 1);
    return error;
}

static int lock_for_writing(weft_rwlock *lock, const uint64_t *deadline) {
    int error = pass_gate(lock, deadline);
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
