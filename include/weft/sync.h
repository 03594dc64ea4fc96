/* Waiting. All of it works between tasks and plain threads, and suspends only the caller's task.
 * As with pthreads, a lock or a semaphore may be freed by its last user while the call that let
 * that user in has yet to return, and a condition as soon as all its waiters have been signaled.
 * The calls that return nothing cannot refuse NULL, and must not be given it. */
#pragma once
#include <weft/api.h>

/* A futex for tasks. Waits for weft_unpark on the address, unless the word there, read atomically,
 * differs from expected. Both give 0, so the caller tests its condition again.
 * Any thread; may wait. */
WEFT_API int weft_park(const uint32_t *address, uint32_t expected);
WEFT_API int weft_park_until(const uint32_t *address, uint32_t expected, uint64_t deadline);

/* Wakes up to count of those parked on the address, oldest first, and returns how many it woke. It
 * never reads the address or attaches the thread.
 * Any thread; never waits or collects. */
WEFT_API size_t weft_unpark(const uint32_t *address, size_t count);

/* A mutex. All zero is unlocked. It is not recursive, and may be held across a wait.
 *
 * It is not first come, first served: a caller that is running may go before those that wait. But
 * none starves. Waiters are woken oldest first, and one that has lost a few times and for over a
 * millisecond has the next turn kept for it, during which even a try fails. The read-write lock and
 * the semaphore are fair in the same way. */
typedef struct weft_mutex {
    uintptr_t state;
} weft_mutex;

/* It ignores cancellation, as a join does. Any thread; may wait. */
WEFT_API void weft_mutex_lock(weft_mutex *mutex);

/* WEFT_EINVAL if it is not locked. Any thread; never waits or collects. */
WEFT_API int weft_mutex_unlock(weft_mutex *mutex);

/* This one can be canceled. Any thread; may wait. */
WEFT_API int weft_mutex_lock_until(weft_mutex *mutex, uint64_t deadline);

/* A condition variable. All zero is ready for use. */
typedef struct weft_cond {
    uint64_t state;
} weft_cond;

/* Unlocks the mutex, and has locked it again whatever it returns. It may end without a signal.
 * Any thread; may wait. */
WEFT_API int weft_cond_wait(weft_cond *cond, weft_mutex *mutex);
WEFT_API int weft_cond_wait_until(weft_cond *cond, weft_mutex *mutex, uint64_t deadline);

/* They wake one waiter, or all. Any thread; never waits or collects. */
WEFT_API void weft_cond_signal(weft_cond *cond);
WEFT_API void weft_cond_broadcast(weft_cond *cond);

/* A lock for many readers or one writer. All zero is unlocked. Readers wait behind a waiting
 * writer, so it is not recursive for them either. */
typedef struct weft_rwlock {
    uint64_t state[2];
} weft_rwlock;

/* They lock it. As with the mutex, only the `_until` forms can be canceled.
 * Any thread; may wait. */
WEFT_API void weft_rwlock_read(weft_rwlock *lock);
WEFT_API int weft_rwlock_read_until(weft_rwlock *lock, uint64_t deadline);
WEFT_API void weft_rwlock_write(weft_rwlock *lock);
WEFT_API int weft_rwlock_write_until(weft_rwlock *lock, uint64_t deadline);

/* For a reader or the writer. WEFT_EINVAL if it is not locked.
 * Any thread; never waits or collects. */
WEFT_API int weft_rwlock_unlock(weft_rwlock *lock);

/* A counting semaphore. All zero has no permits, and it holds at most INT32_MAX. */
typedef struct weft_semaphore {
    uint64_t state;
} weft_semaphore;

/* Takes one permit. Any thread; may wait. */
WEFT_API int weft_semaphore_acquire(weft_semaphore *semaphore);
WEFT_API int weft_semaphore_acquire_until(weft_semaphore *semaphore, uint64_t deadline);

/* Adds permits. Any thread; never waits or collects. */
WEFT_API int weft_semaphore_release(weft_semaphore *semaphore, uint32_t permits);

/* All zero is not yet done. */
typedef struct weft_once {
    uintptr_t state[2];
} weft_once;

/* Calls fn unless an earlier call has returned 0, while other callers wait, and returns its result.
 * fn may wait, and an exception from it counts as a failure. Calling it again from fn gives
 * WEFT_EBUSY. Any thread; may wait. */
WEFT_API int weft_once_run(weft_once *once, int (*fn)(void *arg), void *arg);
