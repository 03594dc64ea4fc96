/* Blocking a thread on a word. These leave errno alone, and are safe in a signal handler. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Sleeps while *word is expected; may return early. False once the deadline has passed. */
bool weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);
void weft__futex_wake(_Atomic uint32_t *word, int count);

static inline void weft__futex_sleep(uint64_t deadline) {
    _Atomic uint32_t never = 0;
    weft__futex_wait(&never, 0, deadline);
}

/* Offers the processor to another thread. */
void weft__futex_yield(void);
