/* The mutex: a word to park on, which whoever is running takes first unless it is reserved. */
#include "sched/sync/lock.h"
#include "base/runtime/check.h"
#include "sched/run/core.h"
#include "sched/sync/park.h"
#include <stdatomic.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>
#include <weft/task.h>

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

/* Condition variables. Waiters park on the condition's address, and nothing ever reads or writes
 * its memory. So it may be freed as soon as its waiters have been woken. */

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

/* The read-write lock. A writer holds the gate, sets WRITER, and waits for the readers to leave.
 * A reader that sees WRITER queues at the gate, in turn with the writers.
 *
 * A writer that leaves opens the gate first and clears WRITER last, and the next one through the
 * gate waits for that. So nobody can take the lock, and then free it, while the writer still has a
 * word to change. */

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

/* Semaphores: a count of permits to park on. */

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

/* Running something once: a mutex, and a word that is 0, the task that is running it, or DONE. */

enum { DONE = 1 };

static _Atomic uintptr_t *progress_of(weft_once *once) {
    return (_Atomic uintptr_t *)&once->state[1];
}

static weft_mutex *mutex_of(weft_once *once) { return (weft_mutex *)&once->state[0]; }

/* As with std::call_once, an exception that leaves the function lets the next caller try. */
static void unlock_once(weft_once *const *once) {
    if (*progress_of(*once) != DONE) *progress_of(*once) = 0;
    weft_mutex_unlock(mutex_of(*once));
}

int weft_once_run(weft_once *once, int (*fn)(void *arg), void *arg) {
    if (!once || !fn) return weft_fail(WEFT_EINVAL, "it needs a weft_once and a function");
    _Atomic uintptr_t *progress = progress_of(once);
    if (*progress == DONE) return 0;
    int error = weft_thread_attach();
    if (error) return error;
    uintptr_t self = (uintptr_t)weft_self();
    if (*progress == self)
        return weft_fail(WEFT_EBUSY, "weft_once_run was called from its own function");

    __attribute__((cleanup(unlock_once))) weft_once *locked = once;
    weft__mutex_lock(mutex_of(locked), "once", NULL);
    if (*progress == DONE) return 0;
    *progress = self;
    error = fn(arg);
    if (!error) *progress = DONE;
    return error;
}
