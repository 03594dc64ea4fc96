/* Waiting. All of it works between tasks and plain threads, and suspends only the caller's task. */
#pragma once
#include <weft/api.h>

/* A futex for tasks. Waits for weft_unpark on the address, unless the word there, read atomically,
 * differs from expected. Both give 0, so the caller tests its condition again. */
WEFT_API int weft_park(const uint32_t *address, uint32_t expected);
WEFT_API int weft_park_until(const uint32_t *address, uint32_t expected, uint64_t deadline);

/* Wakes up to count of those parked on the address, oldest first, and returns how many it woke.
 * It never reads the address, waits or attaches the thread. */
WEFT_API size_t weft_unpark(const uint32_t *address, size_t count);

/* All zero is unlocked. It is not recursive, and may be held across a wait. */
typedef struct weft_mutex {
    uintptr_t state;
} weft_mutex;
WEFT_API void weft_mutex_lock(weft_mutex *mutex);  /* ignores cancellation, as a join does */
WEFT_API int weft_mutex_unlock(weft_mutex *mutex); /* WEFT_EINVAL if it is not locked */
