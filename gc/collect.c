/* A collection, from start to end. Locks are taken in this order, all before the world stops:
 * collecting, the hooks, the finalizers, the added roots, the loader's list of libraries. */
#include "gc/collect.h"
#include "base/lock.h"
#include "base/log.h"
#include "gc/barrier.h"
#include "gc/coroutine.h"
#include "gc/finalize.h"
#include "gc/finalizer_task.h"
#include "gc/heap.h"
#include "gc/hooks.h"
#include "gc/link.h"
#include "gc/mark.h"
#include "gc/policy.h"
#include "gc/roots.h"
#include "gc/static_data.h"
#include "gc/tie.h"
#include "gc/trace.h"
#include "gc/tracer.h"
#include "gc/verify.h"
#include "gc/weak.h"
#include "sched/call.h"
#include "sched/nest.h"
#include "sched/scheduler.h"
#include <weft/error.h>
#include <weft/runtime.h>

/* With this much alive, or in use, workers are started to help even if the program has no use for
 * them. */
enum { WORTH_HELPERS = 4 << 20, WORTH_A_TRY = 128 << 20 };

static weft__lock collecting;
static bool cards_are_missing; /* under that: only a full collection will do */
static _Atomic int disabled;
/* A collection, at the end of the critical bracket. What touches it is kept out of line: its caller
 * may have changed thread. */
static _Thread_local bool owed;
static _Atomic int64_t collections, full_collections, live_bytes, markers;
static _Atomic int64_t pause_ns, longest_pause_ns, stop_ns, longest_stop_ns;

typedef struct attempt {
    const weft__collection *wanted;
    weft_gc_event event;
    uint64_t since;
    bool stopped, ran;
} attempt;

/* An observer is told of each kind of root apart. The stacks are traced along with the first. */
static void stage(const weft__collection *wanted, const char *roots) {
    if (!wanted->stage) return;
    weft__mark_trace();
    wanted->stage(roots);
}

static void mark_roots(const weft__collection *wanted, weft_gc_tracer *tracer) {
    stage(wanted, "static data");
    weft__static_data_mark();
    stage(wanted, "an added range");
    weft__roots_mark();
    stage(wanted, "a handle");
    weft__handles_mark();
    stage(wanted, "a root callback");
    weft__hooks_trace_roots(tracer);
    weft__mark_trace();
    stage(wanted, "a finalizer or an ephemeron");
}

/* Returns how many bytes only the finalizers that are already due keep alive. */
static size_t mark_backlog(bool full) {
    size_t before = weft__marked_so_far();
    weft__finalizers_mark_due(full);
    weft__mark_trace();
    return weft__marked_so_far() - before;
}

/* A value or an argument may reach another key or another object with a finalizer. Going both ways
 * follows a chain in one round, whichever end of it was listed first. */
static void trace_conditionals(void) {
    for (bool forward = true, marked = true; marked; forward = !forward) {
        marked = weft__ephemerons_trace(forward);
        if (marked && !forward) weft__ephemerons_trace_chains();
        marked |= weft__finalizers_trace_arguments(forward);
    }
}

/* Weak things are cleared before finalizers bring objects back, and again for those that they did.
 */
static void let_go(bool full) {
    weft__weak_clear(full);
    weft__weak_slots_clear();
    weft__links_clear();
    weft__finalizers_trace_ordered();
    trace_conditionals();
    bool due = weft__finalizers_find_due();
    trace_conditionals();
    weft__weak_slots_clear();
    weft__weak_forget_dead(full);
    weft__links_forget_dead();
    weft__coroutines_forget_dead();
    due |= weft__ties_find_dead(full);
    if (due) weft__finalizer_task_note();
}

static void collect_stopped(void *arg) {
    attempt *self = arg;
    const weft__collection *wanted = self->wanted;
    self->event.stop_ns = weft_now() - self->since;
    if (disabled > 0) return;
    weft__findings found = {wanted->full, .active_heaps = weft__heaps_retire()};

    weft_gc_tracer *tracer = weft__mark_begin(wanted->full);
    tracer->observe = wanted->observe;
    mark_roots(wanted, tracer);
    size_t backlog = mark_backlog(wanted->full);
    trace_conditionals();
    tracer->observe = NULL;
    size_t reachable = weft__marked_so_far() - backlog;
    let_go(wanted->full);
    if (weft__verify.value) weft__verify_heap();
    if (wanted->marked) wanted->marked(wanted->arg);
    weft__mark_totals totals = weft__mark_end();

    weft__pages_reclaim(wanted->full);
    weft__heaps_resume();
    found.marked_bytes = totals.marked_bytes;
    found.finalized_bytes = totals.marked_bytes - reachable;
    found.root_bytes = totals.root_bytes;
    found.rescanned_bytes = weft__remembered_rescanned();
    self->event.live_bytes = weft__policy_reset(&found);
    live_bytes = (int64_t)self->event.live_bytes;
    markers = totals.most_markers;
    collections++;
    full_collections += wanted->full;
    cards_are_missing = false;
    self->ran = true;
    if (wanted->then) wanted->then(wanted->arg);
}

static void try_to_stop(void *arg) {
    attempt *self = arg;
    self->stopped = weft__world_pause(collect_stopped, self, self->since);
}

/* Where no signal can stop a thread, it may be waiting for the loader's lock, so that is let go
 * between attempts. */
static void pause_and_collect(attempt *self) {
    enum { BETWEEN_ATTEMPTS = 1000000 };
    weft__finalizers_lock();
    weft__roots_lock();
    self->since = weft_now();
    for (;;) {
        weft__static_data_hold(try_to_stop, self);
        if (self->stopped) break;
        weft__futex_sleep(weft_now() + BETWEEN_ATTEMPTS);
    }
    self->event.pause_ns = weft_now() - self->since;
    weft__roots_unlock();
    weft__finalizers_unlock();
}

static void add_time(_Atomic int64_t *total, _Atomic int64_t *longest, uint64_t nanoseconds) {
    *total += (int64_t)nanoseconds;
    if ((int64_t)nanoseconds > *longest) *longest = (int64_t)nanoseconds;
}

/* With the lock held. */
static bool collect(const weft__collection *asked) {
    weft__collection all = *asked, *wanted = &all;
    wanted->full |= cards_are_missing;
    if (live_bytes > WORTH_HELPERS || weft__space_used() > WORTH_A_TRY)
        weft__scheduler_start_helpers();
    attempt self = {wanted, {sizeof self.event, wanted->full}};
    weft__hooks_lock_and_call_before(&self.event);
    pause_and_collect(&self);
    add_time(&pause_ns, &longest_pause_ns, self.event.pause_ns);
    add_time(&stop_ns, &longest_stop_ns, self.event.stop_ns);
    weft__hooks_call_after_and_unlock(&self.event);
    if (wanted->full) weft__space_trim(weft__policy_spare());
    if (wanted->full) weft__coroutines_trim();
    weft__log(WEFT__LOG_DEBUG,
              "%s collection %lld: %zu KiB alive, %zu KiB in use, %llu us of which %llu to stop, "
              "%d markers",
              wanted->full ? "full" : "young", (long long)collections, self.event.live_bytes >> 10,
              weft__space_used() >> 10, (unsigned long long)self.event.pause_ns / 1000,
              (unsigned long long)self.event.stop_ns / 1000, (int)markers);
    return self.ran;
}

/* If the task cannot start now, the next collection or a wait for finalizers tries again. */
static void unlock_and_finalize(void) {
    weft__lock_release(&collecting);
    weft__finalizer_task_start();
}

bool weft__may_collect(void) {
    return disabled == 0 && weft__thread_self()->task->head.critical == 0;
}

bool weft__collect(const weft__collection *wanted) {
    if (!weft__may_collect()) return false;
    weft__lock_acquire(&collecting);
    bool ran = collect(wanted);
    unlock_and_finalize();
    return ran;
}

void weft__collect_now(void) {
    if (!weft__may_collect()) return;
    /* The caller is running, so no pause is under way: any that is counted later began later. */
    int64_t before = full_collections;
    weft__lock_acquire(&collecting);
    if (full_collections == before) collect(&(weft__collection){.full = true});
    unlock_and_finalize();
}

/* Forced collections are young ones, which find missed barriers, and now and then full. */
static void collect_if_forced(uint64_t every) {
    enum { FULL_EVERY = 4 };
    static _Atomic uint64_t allocations;
    uint64_t count = ++allocations;
    if (count % every != 0) return;
    weft__collect(
        &(weft__collection){.full = count / every % FULL_EVERY == 0 || !weft__generations.value});
}

/* A task may do all of its allocating inside the bracket. */
__attribute__((noinline)) static void owe_if_in_bracket(void) {
    weft_task_head *head = &weft__thread_self()->task->head;
    if (head->critical == 0) return;
    owed = true;
    __atomic_store_n(&head->stop_put_off, true, __ATOMIC_RELAXED); /* see world.c */
}

/* Whoever finds a collection starting carries on a little, and helps once it is stopped. */
void weft__collect_if_due(void) {
    uint64_t every = weft__peek(&weft__collect_every.value);
    size_t overdraft = weft__policy_overdraft();
    if (weft__likely(!every && overdraft == 0) || weft__part_start(&weft__collector) != 0) return;
    if (every) collect_if_forced(every);
    if (overdraft == 0) return;
    owe_if_in_bracket();
    if (!weft__may_collect()) return;
    if (overdraft > 1)
        weft__lock_acquire(&collecting);
    else if (!weft__lock_try(&collecting))
        return;
    if (weft__policy_overdraft() > 0)
        collect(&(weft__collection){.full = weft__policy_wants_full()});
    unlock_and_finalize();
    weft__finalizer_task_keep_up(weft__thread_self()->task);
}

static void collect_on_request(bool full) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    if (weft__part_start(&weft__collector) == 0) {
        if (full || !weft__generations.value)
            weft__collect_now();
        else
            weft__collect(&(weft__collection){.full = false});
    }
    weft__leave(self);
}

void weft_gc_collect(void) { collect_on_request(true); }
void weft_gc_collect_young(void) { collect_on_request(false); }

/* An attached caller cannot be here during a pause, and one that begins later sees the count. */
void weft_gc_disable(void) {
    int error;
    weft_task *self = weft__enter(&error);
    disabled++;
    if (!self) return;
    self->collection_holds++;
    weft__leave(self);
}

int weft_gc_enable(void) {
    int count = disabled;
    while (count > 0 && !atomic_compare_exchange_weak(&disabled, &count, count - 1)) continue;
    if (count == 0) return weft_fail(WEFT_EINVAL, "collection is not disabled");
    weft_task *self = weft__task_self();
    if (self) self->collection_holds--;
    return 0;
}

__attribute__((noinline)) void weft_gc_safepoint(void) {
    weft__thread *thread = weft__thread_self();
    if (!thread) return;
    __atomic_store_n(&thread->task->head.stop_put_off, false, __ATOMIC_RELAXED); /* see world.c */
    if (weft__world_wants(thread)) weft__safepoint(thread);
    if (!owed) return;
    owed = false;
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    weft__collect_if_due();
    weft__leave(self);
}

/* The assembly keeps the use even when this is inlined at link time. */
void weft_gc_keep_alive(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }

/* A thread may have vanished between a store and its barrier. */
static void distrust_cards(void) { cards_are_missing = true; }

WEFT__AT_FORK(.lock = &collecting, .child = distrust_cards)

__attribute__((destructor)) static void report_at_exit(void) {
    if (!weft__collector.running) return;
    weft__log(WEFT__LOG_INFO,
              "collections=%lld full=%lld pause_total_ms=%.3f pause_longest_ms=%.3f heap_kib=%zu",
              (long long)collections, (long long)full_collections, (double)pause_ns / 1e6,
              (double)longest_pause_ns / 1e6, weft__space_resident() >> 10);
}

static int start(void) {
    weft__size_classes_init();
    int error = weft__mark_start();
    return error ? error : weft__space_reserve(weft__policy_start());
}

static int64_t count_heap(void) { return (int64_t)weft__space_resident(); }

static weft__setting *const settings[] = {&weft__heap_limit,
                                          &weft__heap_minimum,
                                          &weft__heap_growth,
                                          &weft__static_roots,
                                          &weft__pointer_mask,
                                          &weft__generations,
                                          &weft__collect_every,
                                          &weft__verify,
                                          &weft__poison,
                                          &weft__coroutine_stack_size,
                                          NULL};
static const weft__counter counters[] = {{"gc.collections", &collections},
                                         {"gc.full_collections", &full_collections},
                                         {"gc.live_bytes", &live_bytes},
                                         {"gc.heap_bytes", .read = count_heap},
                                         {"gc.allocated_bytes", .read = weft__policy_allocated},
                                         {"gc.outside_bytes", .read = weft__policy_outside},
                                         {"gc.markers", &markers},
                                         {"gc.pause_ns", &pause_ns},
                                         {"gc.longest_pause_ns", &longest_pause_ns},
                                         {"gc.stop_ns", &stop_ns},
                                         {"gc.longest_stop_ns", &longest_stop_ns},
                                         {0}};
weft__part weft__collector = {"collector",    settings,
                              counters,       .permanent = true,
                              .start = start, .drain = weft__finalizer_task_drain};

WEFT__REGISTER static void register_part(void) {
    weft__part_register(&weft__collector);
    weft__collection_release = weft_gc_enable;
}
