/* Blocking a thread until a 32-bit word changes, as a Linux futex or Windows's WaitOnAddress does.
 * These functions leave errno unchanged, and are safe in a signal handler. A deadline is a time by
 * weft_now, or UINT64_MAX for none. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Sleeps if *word equals `expected`, until a wake or the deadline. It may also return spuriously.
 * Returns false only if the deadline has passed. */
bool weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);

/* Wakes up to `count` of the threads that wait on the word. The word may already have been
 * freed. */
void weft__futex_wake(_Atomic uint32_t *word, int count);

/* Sleeps until the deadline, but may return early. */
static inline void weft__futex_sleep(uint64_t deadline) {
    _Atomic uint32_t never = 0;
    weft__futex_wait(&never, 0, deadline);
}

/* Offers the processor to another thread. */
void weft__futex_yield(void);
