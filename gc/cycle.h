/* One collection cycle. gc/trigger.c decides when to run one, and allows only one at a time. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* What a collection does about a thread that does not stop. */
typedef enum weft__stop_kind {
    WEFT__STOP_SURELY,  /* waits for it, while the other threads run */
    WEFT__STOP_IF_ABLE, /* gives up */
    WEFT__STOP_QUIETLY, /* gives up at once, and interrupts no system call; see world.h */
} weft__stop_kind;

typedef struct weft__cycle_request {
    bool full;
    weft__stop_kind stop;
    /* Optional callbacks, all called in the pause. */
    void (*on_roots)(const char *kind); /* as marking turns to each kind of root */
    void (*on_mark)(const void *object, const void *from); /* the tracer's observer */
    /* If this is set, on_mark sees every pointer, and the collection frees and clears nothing. It
     * is called once marking is complete. */
    void (*instead_of_freeing)(void *arg);
    void (*after_marking)(void *arg);
    void (*before_restart)(void *arg); /* after reclaiming, so it may allocate what was freed */
    /* Optional, and called after the world restarts, unless the cycle gave up. No module can be
     * unloaded, and no other cycle can begin, until it returns. */
    void (*after_restart)(void *arg);
    void *arg;
} weft__cycle_request;

/* False if it gave up, or if weft__cycle_disabled was positive once the world had stopped. */
bool weft__cycle_run(const weft__cycle_request *request);

/* The number of weft_gc_disable calls that have not been undone. */
extern _Atomic int weft__cycle_disabled;

/* The time at which the current collection began to wait for the dynamic loader's lock, or 0 if no
 * collection is waiting. */
extern _Atomic uint64_t weft__cycle_awaits_loader;

/* Written only by the collecting thread. */
typedef struct weft__gc_counters {
    _Atomic int64_t collections, full_collections, live_bytes, root_bytes, markers;
    _Atomic int64_t pause_ns, longest_pause_ns, stop_ns, longest_stop_ns;
} weft__gc_counters;
extern weft__gc_counters weft__gc_counts;
