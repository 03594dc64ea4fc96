/* Parking, for what is built on it. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* weft__park, but woken by a weft_unpark of key. */
int weft__park_at(const uint32_t *key, const _Atomic uint32_t *address, uint32_t expected,
                  const char *what, const uint64_t *deadline);

/* weft_park_until, with a name for dumps and errors. With a NULL deadline the wait is firm: it
 * ignores cancellation and always gives 0. */
static inline int weft__park(const _Atomic uint32_t *address, uint32_t expected, const char *what,
                             const uint64_t *deadline) {
    return weft__park_at((const uint32_t *)address, address, expected, what, deadline);
}

/* Joins the waiters on key, calls queued(arg), and then waits for a weft_unpark of key. If the
 * thread cannot attach, it fails without calling queued. */
int weft__park_and_call(const void *key, void (*queued)(void *arg), void *arg, const char *what,
                        uint64_t deadline);

/* ---- Waiting for what a newcomer may take first: a mutex, or a permit. ----
 *
 * A waiter that is overdue sets this bit in the word, unless another has. Then it alone may take,
 * and it alone is woken. However its wait ends, it clears the bit and sees to waking the rest. */
#define WEFT__RESERVED (UINT32_C(1) << 31)

typedef struct weft__contender {
    uint32_t reserved; /* the bit, if this waiter set it */
    bool overdue;
    unsigned tries;
    uint64_t since;
} weft__contender;

/* Where to unpark, given the word's value. The word is the first of two that its owner has. */
static inline const uint32_t *weft__contenders(const _Atomic uint32_t *word, uint32_t value) {
    return (const uint32_t *)word + (value >= WEFT__RESERVED);
}

/* Parks once, as weft__park does. */
int weft__contend(weft__contender *self, const _Atomic uint32_t *word, uint32_t seen,
                  const char *what, const uint64_t *deadline);
