/* Fault injection, for checked builds: seeded random delays at the race-prone points of protocols,
 * and seeded failures of requests for memory and threads. In other builds it compiles to nothing.
 * It is portable, and lives here because the platform files call it. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct weft__chaos_controls {
    const _Atomic uint64_t *seed;   /* 0 turns the delays off */
    const _Atomic uint64_t *one_in; /* one request in that many fails, or none if it is 0 */
    _Atomic int64_t *failures;      /* counts the injected failures */
} weft__chaos_controls;

/* A constructor in base/runtime/setting.c points this at the settings "chaos_seed" and
 * "chaos_failures". */
extern weft__chaos_controls weft__chaos_control;

void weft__chaos_delay(void);
bool weft__chaos_draw_failure(void);

/* Marks a point of a protocol where a delay would expose a race. */
static inline void weft__chaos(void) {
    if (WEFT_CHECKED) weft__chaos_delay();
}

/* Whether delays are being injected. Rare events should then be made frequent. */
static inline bool weft__chaos_is_on(void) { return WEFT_CHECKED && *weft__chaos_control.seed; }

/* Call this before asking the system for memory, a mapping or a thread. If it returns true, errno
 * is ENOMEM and the request must fail. */
static inline bool weft__chaos_fails(void) { return WEFT_CHECKED && weft__chaos_draw_failure(); }
