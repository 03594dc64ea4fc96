/* One stop-the-world mark-sweep collection, from start to end. weft__cycle_run takes the locks and
 * stops the world, and collect_stopped lists the steps of the pause.
 *
 * A stopped thread may hold any lock, so every lock that the pause needs is taken before the stop,
 * in this order: `collecting` in trigger.c, the hooks' lock, the dynamic loader's lock, the
 * finalizers' lock, the roots' lock. */
#include "gc/cycle.h"
#include "base/os/module.h"
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "gc/debug/root_name.h"
#include "gc/debug/verify.h"
#include "gc/heap/local.h"
#include "gc/heap/page.h"
#include "gc/heap/trim.h"
#include "gc/hooks.h"
#include "gc/mark/barrier.h"
#include "gc/mark/mark.h"
#include "gc/mark/roots.h"
#include "gc/policy.h"
#include "gc/weak/phases.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include <weft/runtime.h>

/* Above either size, the scheduler's workers are started to help with marking, even if the program
 * itself has no use for them. */
enum { HELPERS_ABOVE_LIVE = 4 << 20, HELPERS_ABOVE_USED = 128 << 20 };

weft__gc_counters weft__gc_counts;
_Atomic int weft__cycle_disabled;
_Atomic uint64_t weft__cycle_awaits_loader;
static bool must_be_full; /* the cards cannot be trusted, or a snapshot has marked garbage */

typedef struct cycle {
    const weft__cycle_request *request;
    weft_gc_event event;
    uint64_t since;       /* the latest attempt to stop the world */
    uint64_t phase_began; /* 0 unless a timeline trace is being recorded */
    bool stopped, ran;
} cycle;

/* ---- Events for the timeline trace. ---- */

static const weft__event_type pausing = {"gc", "", .numbers = {{"number"}, {"live_bytes"}}},
                              stopping = {"gc", "stop the world", "last_task", {{"last_thread"}}},
                              marking = {"gc", "mark", .numbers = {{"bytes"}}},
                              processing_weak = {"gc", "weak references and finalizers"},
                              verifying = {"gc", "verify"}, reclaiming = {"gc", "reclaim"};

static void record_stop(cycle *self) {
    const weft__thread *last = weft__world_last_to_stop();
    self->phase_began = self->since + self->event.stop_ns;
    weft__event event = {&stopping, weft__lane_of(weft__thread_self()), self->since,
                         self->phase_began, .numbers = {last ? weft__thread_id(last) : 0}};
    if (last && last->task) weft__event_name_task(&event, last->task);
    weft__span_record(&event);
}

static void end_phase(cycle *self, const weft__event_type *phase, size_t bytes) {
    if (self->phase_began)
        self->phase_began = weft__span_end(phase, self->phase_began, (int64_t)bytes, 0);
}

/* The pause affects every thread, so its event is on no thread's lane. */
static void record_pause(const cycle *self) {
    weft__span_record(
        &(weft__event){&pausing, .begin = self->since, .end = self->since + self->event.pause_ns,
                       .numbers = {weft__gc_counts.collections, (int64_t)self->event.live_bytes},
                       .detail = self->request->full ? "full collection" : "young collection"});
}

/* ---- In the pause. ---- */

/* If the request wants to tell the kinds of root apart, finishes marking from the previous kind
 * first. The first call thus marks from the scheduler's roots. */
static void begin_roots(const weft__cycle_request *request, const char *kind) {
    if (!request->on_roots) return;
    weft__mark_drain();
    request->on_roots(kind);
}

static void mark_roots(const weft__cycle_request *request, weft_gc_tracer *tracer) {
    begin_roots(request, weft__static_data);
    weft__static_data_mark();
    begin_roots(request, "an added range");
    weft__ranges_mark();
    begin_roots(request, "a handle");
    weft__handles_mark(request->full);
    begin_roots(request, "a root callback");
    weft__hooks_trace_roots(tracer);
    weft__mark_drain();
    begin_roots(request, "a finalizer or an ephemeron");
}

static void collect_stopped(void *arg) {
    cycle *self = arg;
    const weft__cycle_request *request = self->request;
    self->event.stop_ns = weft_now() - self->since;
    if (weft__tracing()) record_stop(self);
    weft__check(!weft__space_is_trimming);
    if (weft__cycle_disabled > 0) return;
    weft__cycle_stats found = {request->full, self->since, self->event.stop_ns,
                               .active_heaps = weft__heaps_retire()};

    weft__mark_begin(request->full);
    weft_gc_tracer *tracer = weft__main_tracer();
    tracer->observe = request->on_mark;
    tracer->observes_marked = request->instead_of_freeing;
    mark_roots(request, tracer);
    size_t backlog = weft__weak_mark(request->full);
    tracer->observe = NULL;
    tracer->observes_marked = false;
    if (request->instead_of_freeing) {
        request->instead_of_freeing(request->arg);
        weft__mark_everything();
    }
    size_t reachable = weft__marked_so_far() - backlog;
    end_phase(self, &marking, reachable + backlog);
    weft__weak_process(request->full);
    end_phase(self, &processing_weak, 0);
    if (weft__verify.value) {
        weft__verify_heap();
        end_phase(self, &verifying, 0);
    }
    weft__hooks_call_marked(&self->event);
    if (request->after_marking) request->after_marking(request->arg);
    weft__mark_totals totals = weft__mark_end();

    weft__pages_reclaim(request->full);
    weft__heaps_resume();
    found.marked_bytes = totals.marked_bytes;
    found.finalized_bytes = totals.marked_bytes - reachable;
    found.root_bytes = totals.root_bytes;
    found.rescanned_bytes = weft__remembered_rescanned();
    /* A cycle that has freed nothing must not stand in for a collection that is due or asked for.
     */
    if (!request->instead_of_freeing) {
        self->event.live_bytes = weft__policy_reset(&found);
        weft__gc_counts.full_collections += request->full;
    }
    weft__gc_counts.live_bytes = (int64_t)self->event.live_bytes;
    weft__gc_counts.root_bytes = (int64_t)totals.root_bytes;
    weft__gc_counts.markers = totals.most_markers;
    weft__gc_counts.collections++;
    must_be_full = request->instead_of_freeing;
    self->ran = true;
    end_phase(self, &reclaiming, 0);
    if (request->before_restart) request->before_restart(request->arg);
}

/* ---- Before and after the pause. ---- */

static void try_to_stop(void *arg) {
    cycle *self = arg;
    weft__cycle_awaits_loader = 0;
    weft__weak_lock();
    weft__roots_lock();
    self->since = weft_now();
    self->stopped = self->request->stop == WEFT__STOP_QUIETLY
                        ? weft__world_pause_quietly(collect_stopped, self)
                        : weft__world_pause(collect_stopped, self);
    self->event.pause_ns = weft_now() - self->since;
    weft__roots_unlock();
    weft__weak_unlock();
    if (self->ran && self->request->after_restart) self->request->after_restart(self->request->arg);
}

static void add_time(_Atomic int64_t *total, _Atomic int64_t *longest, uint64_t nanoseconds) {
    *total += (int64_t)nanoseconds;
    if ((int64_t)nanoseconds > *longest) *longest = (int64_t)nanoseconds;
}

static void count_pause(uint64_t pause_ns, uint64_t stop_ns) {
    add_time(&weft__gc_counts.pause_ns, &weft__gc_counts.longest_pause_ns, pause_ns);
    add_time(&weft__gc_counts.stop_ns, &weft__gc_counts.longest_stop_ns, stop_ns);
}

/* A stop that timed out still held up the other threads. */
static void count_timed_out_stop(const cycle *self) {
    count_pause(self->event.pause_ns, self->event.pause_ns);
    weft__log(WEFT__LOG_DEBUG, "a thread has not stopped in %llu us, so the others run on",
              (unsigned long long)self->event.pause_ns / 1000);
}

/* The dynamic loader's lock keeps libraries mapped while their static data is scanned. A thread
 * that cannot be interrupted may be waiting for that lock, and so never reach a safepoint. The lock
 * is therefore released between attempts to stop the world. */
static void pause_and_collect(cycle *self) {
    weft__stop_kind stop = self->request->stop;
    /* Giving up would skip a `roots` hook that has to undo what a `before` hook did. */
    if (stop == WEFT__STOP_IF_ABLE && weft__hooks_expect_roots()) stop = WEFT__STOP_SURELY;
    for (;;) {
        weft__cycle_awaits_loader = weft_now();
        weft__modules_hold(try_to_stop, self);
        if (!self->stopped && stop != WEFT__STOP_QUIETLY) count_timed_out_stop(self);
        if (self->stopped || stop != WEFT__STOP_SURELY) break;
        weft__world_await_overdue();
    }
}

bool weft__cycle_run(const weft__cycle_request *request) {
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__cycle_request actual = *request;
    actual.full |= must_be_full;
    if (actual.stop != WEFT__STOP_QUIETLY && (weft__gc_counts.live_bytes > HELPERS_ABOVE_LIVE ||
                                              weft__space_used() > HELPERS_ABOVE_USED))
        weft__scheduler_start_helpers();
    cycle self = {
        &actual,
        {sizeof self.event, actual.full, .live_bytes = (size_t)weft__gc_counts.live_bytes}};
    weft__hooks_lock_and_call_before(&self.event);
    pause_and_collect(&self);
    if (weft__tracing() && self.ran) record_pause(&self);
    if (self.stopped) count_pause(self.event.pause_ns, self.event.stop_ns);
    weft__hooks_call_after_and_unlock(&self.event);
    if (!self.ran) return false;
    if (actual.full) weft__space_trim(weft__policy_free_to_keep());
    weft__weak_trim(actual.full);
    weft__log(WEFT__LOG_DEBUG,
              "%s collection %lld: %zu KiB alive, %zu KiB in use, %llu us of which %llu to stop, "
              "%d markers",
              actual.full ? "full" : "young", (long long)weft__gc_counts.collections,
              self.event.live_bytes >> 10, weft__space_used() >> 10,
              (unsigned long long)self.event.pause_ns / 1000,
              (unsigned long long)self.event.stop_ns / 1000, (int)weft__gc_counts.markers);
    return true;
}

/* In a child process of fork(), another thread may have been between a store and its barrier. */
static void distrust_cards(void) { must_be_full = true; }

WEFT__ATFORK(.child = distrust_cards)
