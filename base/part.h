/* A part of the runtime, as the life cycle, the settings and the counters see it. Each registers
 * itself from a WEFT__REGISTER function, so a static link has only the parts that it uses. */
#pragma once
#include "atomics/cpu.h"
#include "base/setting.h"

/* Runs before any constructor of the host, which may already call Weft. */
#define WEFT__REGISTER __attribute__((constructor(101)))

typedef struct weft__counter {
    const char *name;
    _Atomic int64_t *value; /* or, if NULL, */
    int64_t (*read)(void);
} weft__counter;

/* Every field but the name is optional. All handlers but drain run under the life cycle's lock, so
 * they must not suspend the task, start a part or change a setting. */
typedef struct weft__part {
    const char *name;
    weft__setting *const *settings; /* ends with NULL */
    const weft__counter *counters;  /* ends with a NULL name */
    bool eager;                     /* weft_init starts it */
    bool permanent;                 /* once started, it outlasts shutdowns */

    struct weft__part *needs; /* a permanent part, which starts first */

    int (*start)(void);
    void (*drain)(void); /* before a shutdown: lets background work end; may wait */
    int (*busy)(void);   /* an error here refuses the shutdown */
    void (*stop)(void);  /* parts stop in the reverse of the order in which they started */

    /* Kept by base/. A shutdown clears running before it asks busy. So a call that first makes
     * itself visible to busy, with seq_cst, and then starts the part, cannot be missed. */
    atomic_bool running;
    bool started;
    struct weft__part *next, *started_before;
} weft__part;

void weft__part_register(weft__part *part);
int weft__part_start_slow(weft__part *part);

/* Reads the part's settings from the environment and starts it, unless it is running. */
static inline int weft__part_start(weft__part *part) {
    return weft__likely(part->running) ? 0 : weft__part_start_slow(part);
}

/* For base/ itself: the registered parts, and the lock over their settings and their state. */
weft__part *weft__parts(void);
void weft__parts_lock(void);
void weft__parts_unlock(void);
