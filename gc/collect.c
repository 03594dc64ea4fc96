/* A collection, from start to end. Locks are taken in this order, all before the world stops:
 * collecting, the finalizers, the added roots, the loader's list of libraries. */
#include "gc/collect.h"
#include "base/lock.h"
#include "base/log.h"
#include "gc/finalize.h"
#include "gc/finalizer_task.h"
#include "gc/heap.h"
#include "gc/mark.h"
#include "gc/page.h"
#include "gc/policy.h"
#include "gc/roots.h"
#include "gc/static_data.h"
#include "gc/tie.h"
#include "gc/verify.h"
#include "gc/weak.h"
#include "sched/call.h"
#include "sched/scheduler.h"
#include "sched/world.h"
#include <weft/gc.h>
#include <weft/runtime.h>

/* With this much alive, workers are started to help even if the program has no use for them. */
enum { WORTH_HELPERS = 4 << 20 };

static weft__lock collecting;
static _Atomic int64_t collections, live_bytes, markers, pause_ns, longest_pause_ns;

typedef struct collection {
    void (*then)(void *arg); /* optional */
    void *arg;
    uint64_t since;
    bool done;
} collection;

static void collect_stopped(void *arg) {
    const collection *self = arg;
    weft__heaps_retire();
    weft__mark_begin();
    weft__static_data_mark();
    weft__roots_mark();
    weft__finalizers_mark_due();
    weft__mark_trace();
    weft__finalizers_trace_arguments();

    weft__weak_clear();
    bool due = weft__finalizers_find_due();
    weft__weak_forget_dead();
    due |= weft__ties_find_dead();
    if (due) weft__finalizer_task_note();

    weft__mark_totals totals = weft__mark_end();
    if (WEFT_CHECKED) weft__verify_heap();
    weft__pages_reclaim();
    weft__policy_reset(totals.live_bytes + totals.root_bytes);
    live_bytes = (int64_t)totals.live_bytes;
    markers = totals.most_markers;
    collections++;
    if (self->then) self->then(self->arg);
}

static void try_to_stop(void *arg) {
    collection *self = arg;
    self->done = weft__world_pause(collect_stopped, self, self->since);
}

/* Returns how long it took. Where no signal can stop a thread, it may be waiting for the loader's
 * lock, so that is let go between attempts. */
static uint64_t pause_and_collect(collection *self) {
    enum { BETWEEN_ATTEMPTS = 1000000 };
    weft__finalizers_lock();
    weft__roots_lock();
    self->since = weft_now();
    for (;;) {
        weft__static_data_hold(try_to_stop, self);
        if (self->done) break;
        weft__futex_sleep(weft_now() + BETWEEN_ATTEMPTS);
    }
    weft__roots_unlock();
    weft__finalizers_unlock();
    return weft_now() - self->since;
}

/* With the lock held. */
static void collect(void (*then)(void *arg), void *arg) {
    if (live_bytes > WORTH_HELPERS) weft__scheduler_start_helpers();
    weft__pages_finish_sweep();
    int64_t took = (int64_t)pause_and_collect(&(collection){then, arg});

    pause_ns += took;
    if (took > longest_pause_ns) longest_pause_ns = took;
    weft__space_trim(weft__policy_spare());
    weft__log(WEFT__LOG_DEBUG, "collection %lld: %lld bytes alive, %lld us, %d markers",
              (long long)collections, (long long)live_bytes, (long long)took / 1000, (int)markers);
}

/* If the task cannot start now, the next collection or a wait for finalizers tries again. */
static void unlock_and_finalize(void) {
    weft__lock_release(&collecting);
    weft__finalizer_task_start();
}

void weft__collect_now(void) {
    /* The caller is running, so no pause is under way: any that is counted later began later. */
    int64_t before = collections;
    weft__lock_acquire(&collecting);
    if (collections == before) collect(NULL, NULL);
    unlock_and_finalize();
}

void weft__collect_then(void (*fn)(void *arg), void *arg) {
    weft__lock_acquire(&collecting);
    collect(fn, arg);
    unlock_and_finalize();
}

/* Whoever finds a collection starting carries on, and helps once it is stopped; but not for long.
 */
void weft__collect_if_due(void) {
    size_t overdraft = weft__policy_overdraft();
    if (overdraft == 0 || weft__part_start(&weft__collector) != 0) return;
    if (overdraft > 1)
        weft__lock_acquire(&collecting);
    else if (!weft__lock_try(&collecting))
        return;
    if (weft__policy_overdraft() > 0) collect(NULL, NULL);
    unlock_and_finalize();
}

void weft_gc_collect(void) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    if (weft__part_start(&weft__collector) == 0) weft__collect_now();
    weft__leave(self);
}

void weft_gc_safepoint(void) {
    weft__thread *thread = weft__thread_self();
    if (thread && weft__world_wants(thread)) weft__safepoint(thread);
}

/* The assembly keeps the use even when this is inlined at link time. */
void weft_gc_keep_alive(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }

static int start(void) {
    weft__size_classes_init();
    int error = weft__mark_start();
    return error ? error : weft__space_reserve(weft__policy_start());
}

static int64_t count_heap(void) { return (int64_t)weft__space_resident(); }

static weft__setting *const settings[] = {&weft__heap_limit, &weft__static_roots,
                                          &weft__pointer_mask, NULL};
static const weft__counter counters[] = {{"gc.collections", &collections},
                                         {"gc.live_bytes", &live_bytes},
                                         {"gc.heap_bytes", .read = count_heap},
                                         {"gc.outside_bytes", .read = weft__policy_outside},
                                         {"gc.markers", &markers},
                                         {"gc.pause_ns", &pause_ns},
                                         {"gc.longest_pause_ns", &longest_pause_ns},
                                         {0}};
weft__part weft__collector = {"collector",    settings,
                              counters,       .permanent = true,
                              .start = start, .drain = weft__finalizer_task_drain};

WEFT__REGISTER static void register_part(void) { weft__part_register(&weft__collector); }
