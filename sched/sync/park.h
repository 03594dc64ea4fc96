/* Parking a task on an address: weft_park with the options that the runtime's own locks need.
 * weft_unpark wakes the task. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Like weft__park, but the task queues on `key` instead of `address`, so weft_unpark(key) wakes it.
 * `key` is never read. */
int weft__park_at(const uint32_t *key, const _Atomic uint32_t *address, uint32_t expected,
                  const char *what, const uint64_t *deadline);

/* Like weft_park_until. `what` is a literal that names the wait in dumps and errors. If `deadline`
 * is NULL the wait is uninterruptible: it ignores cancellation and always returns 0. */
static inline int weft__park(const _Atomic uint32_t *address, uint32_t expected, const char *what,
                             const uint64_t *deadline) {
    return weft__park_at((const uint32_t *)address, address, expected, what, deadline);
}

/* Queues the task on `key`, calls queued(arg), and then waits for weft_unpark(key). An unpark that
 * follows the call cannot be missed. If the thread cannot attach, this fails without calling
 * `queued`. */
int weft__park_and_call(const void *key, void (*queued)(void *arg), void *arg, const char *what,
                        uint64_t deadline);
