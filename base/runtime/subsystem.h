/* A part of the runtime, as the life cycle, the settings and the counters see it. Each registers
 * itself from a WEFT__REGISTER function, so a static link has only the parts that it uses. */
#pragma once
#include "atomics/cpu.h"
#include "base/runtime/lock.h"
#include "base/runtime/setting.h"
#include "base/runtime/sysinfo.h"

/* Runs before any constructor of the host, which may already call Weft. */
#define WEFT__REGISTER __attribute__((constructor(101)))

typedef struct weft__counter {
    const char *name;
    _Atomic int64_t *value; /* or, if NULL, */
    int64_t (*read)(void);
} weft__counter;

/* Every field but the name is optional. All handlers but prepare, drain and describe run under the
 * life cycle's lock, so they must not suspend the task, start a part or change a setting. */
typedef struct weft__subsystem {
    const char *name;
    weft__setting *const *settings; /* ends with NULL */
    const weft__counter *counters;  /* ends with a NULL name */
    bool eager;                     /* weft_init starts it */
    bool permanent;                 /* once started, it outlasts shutdowns */

    struct weft__subsystem *needs;    /* a subsystem that starts before this one */
    struct weft__subsystem *precedes; /* one in a lower folder, before which this one starts */

    void (*prepare)(void); /* before each attempt to start: what may wait for the dynamic loader */
    int (*start)(void);
    void (*drain)(void); /* before a shutdown: lets background work end; may wait */
    int (*busy)(void);   /* an error here refuses the shutdown */
    void (*stop)(void);  /* parts stop in the reverse of the order in which they started */

    const char *topic;                      /* of its facts, which it gives */
    void (*describe)(weft__sysinfo *facts); /* whether or not it has started */

    /* Kept by base/. A shutdown clears running before it asks busy. So a call that first makes
     * itself visible to busy, with seq_cst, and then starts the part, cannot be missed. */
    atomic_bool running;
    bool started;
    struct weft__subsystem *next, *started_before;
} weft__subsystem;

void weft__subsystem_register(weft__subsystem *part);
int weft__subsystem_start_slow(weft__subsystem *part);

/* Reads the part's settings from the environment and starts it, unless it is running. */
static inline int weft__subsystem_start(weft__subsystem *part) {
    return weft__likely(part->running) ? 0 : weft__subsystem_start_slow(part);
}

/* For a thread that is ending, and that a shutdown may join. The host's destructors still run on
 * it. If they need the lock that the shutdown holds, they now fail instead of waiting for ever. */
void weft__subsystems_mark_thread_exiting(void);

/* ---- Forks. ----
 *
 * Only the thread that forks goes on in the child. The others vanish at any instruction, so a
 * file's state is either kept whole by its lock, or made anew. Every part that is not permanent
 * counts as stopped there, though its stop has not run, and starts again when it is needed.
 *
 * All fields are optional. The files' handlers run in no set order, and on any thread, attached or
 * not. They must not wait, attach, start a part or stop the world. */
typedef struct weft__atfork_handlers {
    weft__lock *lock;     /* held across the fork; its order among the others does not matter */
    void (*before)(void); /* once all of those are held: takes spin locks */
    void (*after)(void);  /* in both processes: releases them */
    void (*child)(void);  /* last, with nothing held; kept cheap, since an exec often follows */
    struct weft__atfork_handlers *next;
} weft__atfork_handlers;

/* At most once in a file: WEFT__ATFORK(.lock = &lock, .child = forget_waiters) */
#define WEFT__ATFORK(...)                                                                          \
    WEFT__REGISTER static void register_atfork_handlers(void) {                                    \
        static weft__atfork_handlers handlers = {__VA_ARGS__};                                     \
        weft__atfork_register(&handlers);                                                          \
    }
void weft__atfork_register(weft__atfork_handlers *handlers);

/* One more in a child than in its parent. A record that no handler can reach keeps a copy, and so
 * finds out that it is from before a fork. */
extern unsigned weft__process_generation;

/* For base/ itself: the registered parts, and the lock over their settings and their state. */
weft__subsystem *weft__subsystems(void);
void weft__subsystems_lock(void);
void weft__subsystems_unlock(void);

/* With that lock held: reads the part's settings from the environment, unless it has started. */
int weft__settings_load(const weft__subsystem *part);
