/* Registers the collector with base/, with the settings and counters that its files define, and
 * starts it. Starting reserves the address space, but creates no thread by default. */
#include "gc/init.h"
#include "atomics/platform.h"
#include "base/os/system.h"
#include "base/runtime/log.h"
#include "base/util/sanitizer.h"
#include "gc/cycle.h"
#include "gc/debug/verify.h"
#include "gc/heap/account.h"
#include "gc/heap/page.h"
#include "gc/heap/type.h"
#include "gc/idle.h"
#include "gc/inspect.h"
#include "gc/mark/mark.h"
#include "gc/mark/roots.h"
#include "gc/mark/table.h"
#include "gc/policy.h"
#include "gc/weak/coroutine.h"
#include "gc/weak/ephemeron.h"
#include "gc/weak/finalizer_task.h"

static void report_at_exit(void) {
    if (!weft__collector.running) return;
    weft__log(WEFT__LOG_INFO,
              "collections=%lld full=%lld pause_total_ms=%.3f pause_longest_ms=%.3f heap_kib=%zu",
              (long long)weft__gc_counts.collections, (long long)weft__gc_counts.full_collections,
              (double)weft__gc_counts.pause_ns / 1e6,
              (double)weft__gc_counts.longest_pause_ns / 1e6, weft__space_resident() >> 10);
}

WEFT__AT_EXIT(report_at_exit)

static int start(void) {
    weft__size_classes_init();
    weft__type_set_trace(WEFT__EPHEMERON_TYPE, weft__ephemeron_trace);
    weft__type_set_trace(WEFT__COROUTINE_TYPE, weft__coroutine_trace);
    weft__policy_start();
    int error = weft__snapshot_signal_listen();
    if (!error) error = weft__tracers_start();
    return error ? error : weft__space_reserve(weft__account_start());
}

static void resume(void) {
    weft__idle_note_use();
    /* ThreadSanitizer ends a forked child that starts a thread. */
    if (!weft__has_tsan()) weft__snapshot_signal_listen();
}

/* An idle collection may start finalizers, and a finalizer may start the idle thread. */
static void drain(void) {
    weft__idle_stop();
    weft__finalizer_task_drain();
    weft__idle_stop();
}

static int64_t count_heap(void) { return (int64_t)weft__space_resident(); }

static weft__setting *const settings[] = {&weft__heap_limit,
                                          &weft__heap_minimum,
                                          &weft__heap_growth,
                                          &weft__static_roots,
                                          &weft__pointer_mask,
                                          &weft__generations,
                                          &weft__collect_every,
                                          &weft__idle_delay,
                                          &weft__verify,
                                          &weft__poison,
                                          &weft__coroutine_stack_size,
                                          &weft__snapshot_signal,
                                          NULL};
static const weft__counter counters[] = {{"gc.collections", &weft__gc_counts.collections},
                                         {"gc.full_collections", &weft__gc_counts.full_collections},
                                         {"gc.live_bytes", &weft__gc_counts.live_bytes},
                                         {"gc.root_bytes", &weft__gc_counts.root_bytes},
                                         {"gc.heap_bytes", .read = count_heap},
                                         {"gc.allocated_bytes", .read = weft__policy_allocated},
                                         {"gc.outside_bytes", .read = weft__policy_outside},
                                         {"gc.page_visits", &weft__page_visits},
                                         {"gc.weak_visits", &weft__table_visits},
                                         {"gc.weak_bytes", .read = weft__tables_bytes},
                                         {"gc.markers", &weft__gc_counts.markers},
                                         {"gc.pause_ns", &weft__gc_counts.pause_ns},
                                         {"gc.longest_pause_ns", &weft__gc_counts.longest_pause_ns},
                                         {"gc.stop_ns", &weft__gc_counts.stop_ns},
                                         {"gc.longest_stop_ns", &weft__gc_counts.longest_stop_ns},
                                         {0}};
weft__subsystem weft__collector = {"collector",       settings,       counters,
                                   .permanent = true, .start = start, .resume = resume,
                                   .drain = drain};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&weft__collector); }
