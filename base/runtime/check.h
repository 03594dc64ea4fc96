/* What only checked builds do. In other builds all of it compiles to nothing. */
#pragma once
#include "base/runtime/crash.h"
#include <stdbool.h>

/* An invariant of the runtime itself, never a caller's error. */
#define weft__check(condition)                                                                     \
    (!WEFT_CHECKED || (condition)                                                                  \
         ? (void)0                                                                                 \
         : weft__crash("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))

void weft__chaos_delay(void);
bool weft__chaos_draw_failure(void);

/* Marks a delicate point of a protocol, where the "chaos_seed" setting may delay the thread. */
static inline void weft__chaos(void) {
    if (WEFT_CHECKED) weft__chaos_delay();
}

/* Asked before the system is, for memory, a mapping or a thread. True, with errno set, if the
 * "chaos_failures" setting has it refuse this time. */
static inline bool weft__chaos_fails(void) { return WEFT_CHECKED && weft__chaos_draw_failure(); }
