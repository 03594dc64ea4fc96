/* Parking, for what is built on it. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

/* weft_park_until, with a name for dumps and errors. With a NULL deadline the wait is firm: it
 * ignores cancellation and always gives 0. */
int weft__park(const _Atomic uint32_t *address, uint32_t expected, const char *what,
               const uint64_t *deadline);
