/* Fault injection, for checked builds: seeded delays at the delicate points of protocols, and
 * seeded refusals of memory and threads. In other builds all of it compiles to nothing. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct weft__chaos_controls {
    const _Atomic uint64_t *seed;   /* 0 turns the delays off */
    const _Atomic uint64_t *one_in; /* one request in that many fails, or none if it is 0 */
    _Atomic int64_t *failures;      /* counts those that have */
} weft__chaos_controls;

/* Before main, it is aimed at the settings "chaos_seed" and "chaos_failures". */
extern weft__chaos_controls weft__chaos_control;

void weft__chaos_delay(void);
bool weft__chaos_draw_failure(void);

/* Marks a point of a protocol where a delay would expose a race. */
static inline void weft__chaos(void) {
    if (WEFT_CHECKED) weft__chaos_delay();
}

/* Asked before the system is, for memory, a mapping or a thread. True, with errno set, if this
 * request is to be refused. */
static inline bool weft__chaos_fails(void) { return WEFT_CHECKED && weft__chaos_draw_failure(); }
