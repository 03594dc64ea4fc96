/* A thread that starts when it is first needed, and then runs one function each time that it is
 * called upon. Calls that come close together may share a run. It never attaches. */
#pragma once
#include "base/os/thread.h"
#include <stdatomic.h>

typedef struct weft__on_demand {
    const char *name; /* set this and `run`, and leave the rest zero */
    void (*run)(void);
    weft__os_thread handle;
    bool is_started;
    atomic_bool is_ending;
    _Atomic uint32_t calls; /* a futex */
} weft__on_demand;

/* One thread at a time uses these. Starting does nothing if the thread runs already, and is false
 * if the system has no thread for it. Stopping waits for a last run. */
bool weft__on_demand_start(weft__on_demand *thread);
void weft__on_demand_call(weft__on_demand *thread);
void weft__on_demand_stop(weft__on_demand *thread);

/* In a child of fork(), where the thread does not exist. */
static inline void weft__on_demand_forget(weft__on_demand *thread) {
    thread->is_started = false;
    thread->is_ending = false;
}
