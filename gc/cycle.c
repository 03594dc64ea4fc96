/* One collection, from start to end. Locks are taken in this order, all before the world stops:
 * that of collect.c, the hooks, the loader's list of libraries, the finalizers, the added roots. */
#include "gc/cycle.h"
#include "base/os/module.h"
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "gc/debug/verify.h"
#include "gc/heap/local.h"
#include "gc/hooks.h"
#include "gc/mark/barrier.h"
#include "gc/mark/mark.h"
#include "gc/mark/roots.h"
#include "gc/mark/static_data.h"
#include "gc/mark/trace.h"
#include "gc/mark/tracer.h"
#include "gc/policy.h"
#include "gc/trigger.h"
#include "gc/weak/cleaner.h"
#include "gc/weak/coroutine.h"
#include "gc/weak/finalizer.h"
#include "gc/weak/finalizer_task.h"
#include "gc/weak/link.h"
#include "gc/weak/weak.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include <weft/runtime.h>

/* With this much alive, or in use, workers are started to help even if the program has no use for
 * them. */
enum { WORTH_HELPERS = 4 << 20, WORTH_A_TRY = 128 << 20 };

static bool cards_are_missing; /* only a full collection will do */

typedef struct attempt {
    const weft__collection *wanted;
    weft_gc_event event;
    uint64_t since;
    uint64_t phase_began; /* 0 unless it is being traced */
    bool stopped, ran;
} attempt;

/* ---- For a trace. ---- */

static const weft__event_type pausing = {"gc", "", .numbers = {{"number"}, {"live_bytes"}}},
                              stopping = {"gc", "stop the world", "last_task", {{"last_thread"}}},
                              marking = {"gc", "mark", .numbers = {{"bytes"}}},
                              letting_go = {"gc", "weak references and finalizers"},
                              verifying = {"gc", "verify"}, reclaiming = {"gc", "reclaim"};

static void trace_stop(attempt *self) {
    const weft__thread *last = weft__world_last_to_stop();
    self->phase_began = self->since + self->event.stop_ns;
    weft__event event = {&stopping, weft__lane_of(weft__thread_self()), self->since,
                         self->phase_began, .numbers = {last ? weft__thread_id(last) : 0}};
    if (last && last->task) weft__event_name_task(&event, last->task);
    weft__span_record(&event);
}

static void end_phase(attempt *self, const weft__event_type *phase, size_t bytes) {
    if (self->phase_began)
        self->phase_began = weft__span_end(phase, self->phase_began, (int64_t)bytes, 0);
}

/* It holds up every thread, so it is on no lane. */
static void trace_pause(const attempt *self) {
    weft__span_record(
        &(weft__event){&pausing, .begin = self->since, .end = self->since + self->event.pause_ns,
                       .numbers = {weft__gc_counts.collections, (int64_t)self->event.live_bytes},
                       .detail = self->wanted->full ? "full collection" : "young collection"});
}

/* ---- In the pause. ---- */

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
    due |= weft__cleaners_find_dead(full);
    if (due) weft__finalizer_task_note();
}

static void collect_stopped(void *arg) {
    attempt *self = arg;
    const weft__collection *wanted = self->wanted;
    self->event.stop_ns = weft_now() - self->since;
    if (weft__tracing()) trace_stop(self);
    if (weft__collection_is_disabled()) return;
    weft__findings found = {wanted->full, .active_heaps = weft__heaps_retire()};

    weft_gc_tracer *tracer = weft__mark_begin(wanted->full);
    tracer->observe = wanted->observe;
    mark_roots(wanted, tracer);
    size_t backlog = mark_backlog(wanted->full);
    trace_conditionals();
    tracer->observe = NULL;
    size_t reachable = weft__marked_so_far() - backlog;
    end_phase(self, &marking, reachable + backlog);
    let_go(wanted->full);
    end_phase(self, &letting_go, 0);
    if (weft__verify.value) {
        weft__verify_heap();
        end_phase(self, &verifying, 0);
    }
    if (wanted->marked) wanted->marked(wanted->arg);
    weft__mark_totals totals = weft__mark_end();

    weft__pages_reclaim(wanted->full);
    weft__heaps_resume();
    found.marked_bytes = totals.marked_bytes;
    found.finalized_bytes = totals.marked_bytes - reachable;
    found.root_bytes = totals.root_bytes;
    found.rescanned_bytes = weft__remembered_rescanned();
    self->event.live_bytes = weft__policy_reset(&found);
    weft__gc_counts.live_bytes = (int64_t)self->event.live_bytes;
    weft__gc_counts.markers = totals.most_markers;
    weft__gc_counts.collections++;
    weft__gc_counts.full_collections += wanted->full;
    cards_are_missing = false;
    self->ran = true;
    end_phase(self, &reclaiming, 0);
    if (wanted->then) wanted->then(wanted->arg);
}

/* ---- Around it. ---- */

_Atomic uint64_t weft__collection_awaits_loader;

static void try_to_stop(void *arg) {
    attempt *self = arg;
    weft__collection_awaits_loader = 0;
    weft__finalizers_lock();
    weft__roots_lock();
    if (!self->since) self->since = weft_now();
    self->stopped = weft__world_pause(collect_stopped, self, self->since);
    self->event.pause_ns = weft_now() - self->since;
    weft__roots_unlock();
    weft__finalizers_unlock();
}

/* The loader's lock keeps libraries mapped while their static data is scanned. Where no signal can
 * stop a thread, it may be waiting for that lock, so the lock is let go between attempts. */
static void pause_and_collect(attempt *self) {
    enum { BETWEEN_ATTEMPTS = 1000000 };
    for (;;) {
        weft__collection_awaits_loader = weft_now();
        weft__modules_hold(try_to_stop, self);
        if (self->stopped) break;
        weft__futex_sleep(weft_now() + BETWEEN_ATTEMPTS);
    }
}

static void add_time(_Atomic int64_t *total, _Atomic int64_t *longest, uint64_t nanoseconds) {
    *total += (int64_t)nanoseconds;
    if ((int64_t)nanoseconds > *longest) *longest = (int64_t)nanoseconds;
}

bool weft__collection_run(const weft__collection *asked) {
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__collection all = *asked, *wanted = &all;
    wanted->full |= cards_are_missing;
    if (weft__gc_counts.live_bytes > WORTH_HELPERS || weft__space_used() > WORTH_A_TRY)
        weft__scheduler_start_helpers();
    attempt self = {wanted, {sizeof self.event, wanted->full}};
    weft__hooks_lock_and_call_before(&self.event);
    pause_and_collect(&self);
    if (weft__tracing() && self.ran) trace_pause(&self);
    add_time(&weft__gc_counts.pause_ns, &weft__gc_counts.longest_pause_ns, self.event.pause_ns);
    add_time(&weft__gc_counts.stop_ns, &weft__gc_counts.longest_stop_ns, self.event.stop_ns);
    weft__hooks_call_after_and_unlock(&self.event);
    if (wanted->full) weft__space_trim(weft__policy_spare());
    if (wanted->full) weft__coroutines_trim();
    weft__log(WEFT__LOG_DEBUG,
              "%s collection %lld: %zu KiB alive, %zu KiB in use, %llu us of which %llu to stop, "
              "%d markers",
              wanted->full ? "full" : "young", (long long)weft__gc_counts.collections,
              self.event.live_bytes >> 10, weft__space_used() >> 10,
              (unsigned long long)self.event.pause_ns / 1000,
              (unsigned long long)self.event.stop_ns / 1000, (int)weft__gc_counts.markers);
    return self.ran;
}

/* A thread may have vanished between a store and its barrier. */
static void distrust_cards(void) { cards_are_missing = true; }

WEFT__ATFORK(.child = distrust_cards)
