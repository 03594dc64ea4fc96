/* Synchronisation. All of it works between tasks and plain threads, and suspends only the calling
 * task. As with pthreads, the last user of a lock or a semaphore may free it before the unlock or
 * release that woke that user has returned, and a condition may be freed as soon as all its waiters
 * have been signaled. The functions that return void cannot report a NULL argument, and must not be
 * given one. */
#pragma once
#include <weft/api.h>

/* A futex for tasks. If *address, read atomically, equals expected, waits for weft_unpark on that
 * address. The result is 0 whether or not it waited, so the caller must test its condition again.
 * Any thread; may wait. */
WEFT_API int weft_park(const uint32_t *address, uint32_t expected);
WEFT_API int weft_park_until(const uint32_t *address, uint32_t expected, uint64_t deadline);

/* Wakes up to count tasks parked on the address, oldest first, and returns how many it woke. It
 * never reads the address or attaches the thread.
 * Any thread; never waits or collects. */
WEFT_API size_t weft_unpark(const uint32_t *address, size_t count);

/* A mutex. All zero is unlocked. It is not recursive, and may be held across a wait.
 *
 * A running caller may take the mutex ahead of those that are waiting, but no waiter starves.
 * Waiters are woken oldest first. Once a waiter has lost the race a few times and for over a
 * millisecond, the mutex is reserved for that waiter, and meanwhile even a try-lock fails. The
 * read-write lock and the semaphore are fair in the same way. */
typedef struct weft_mutex {
    uintptr_t state;
} weft_mutex;

/* Locks the mutex, ignoring cancellation. Any thread; may wait. */
WEFT_API void weft_mutex_lock(weft_mutex *mutex);

/* WEFT_EINVAL if it is not locked. Any thread; never waits or collects. */
WEFT_API int weft_mutex_unlock(weft_mutex *mutex);

/* Locks the mutex, unless the task is canceled or the deadline passes. Any thread; may wait. */
WEFT_API int weft_mutex_lock_until(weft_mutex *mutex, uint64_t deadline);

/* A condition variable. All zero is ready for use. */
typedef struct weft_cond {
    uint64_t state;
} weft_cond;

/* Unlocks the mutex, waits, and locks the mutex again, also after an error. Wake-ups may be
 * spurious.
 * Any thread; may wait. */
WEFT_API int weft_cond_wait(weft_cond *cond, weft_mutex *mutex);
WEFT_API int weft_cond_wait_until(weft_cond *cond, weft_mutex *mutex, uint64_t deadline);

/* Wake one waiter, or all. Any thread; never waits or collects. */
WEFT_API void weft_cond_signal(weft_cond *cond);
WEFT_API void weft_cond_broadcast(weft_cond *cond);

/* A lock for many readers or one writer. All zero is unlocked. New readers wait behind a waiting
 * writer, so even read locks are not recursive. */
typedef struct weft_rwlock {
    uint64_t state[2];
} weft_rwlock;

/* Lock for reading or writing. As with the mutex, only the `_until` forms can be canceled.
 * Any thread; may wait. */
WEFT_API void weft_rwlock_read(weft_rwlock *lock);
WEFT_API int weft_rwlock_read_until(weft_rwlock *lock, uint64_t deadline);
WEFT_API void weft_rwlock_write(weft_rwlock *lock);
WEFT_API int weft_rwlock_write_until(weft_rwlock *lock, uint64_t deadline);

/* Releases a read or write lock. WEFT_EINVAL if it is not locked.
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

/* One-time initialisation. All zero is not yet done. */
typedef struct weft_once {
    uintptr_t state[2];
} weft_once;

/* Calls fn and returns its result, unless an earlier call of fn has returned 0. Other callers wait
 * while fn runs. fn may wait, and an exception from fn counts as a failure. A recursive call on the
 * same weft_once gives WEFT_EBUSY.
 * Any thread; may wait. */
WEFT_API int weft_once_run(weft_once *once, int (*fn)(void *arg), void *arg);
