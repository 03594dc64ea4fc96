/* Timing the GPU's work without ever waiting for it. Pairs of events are queued around the work,
 * and read once it is done. Reading is slow, so it is mostly left to tasks that are waiting anyway.
 *
 * The driver gives only the time between two events, as a float. So each is measured from the one
 * read before it, whose time on the host's clock is an estimate. No event can happen before it was
 * queued or after it was read, which keeps the estimate within a few microseconds. */
#include "cuda_ctx/stream/timing.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/trace/trace.h"
#include "cuda_ctx/stream/generation.h"
#include "sched/mutator.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/runtime.h>

enum {
    MOST_TIMINGS = 8192,      /* in each context */
    STALE_AFTER = 1000000000, /* nanoseconds, which a float holds to within a hundred */
};

static const weft__event_type timed = {"gpu", "", .numbers = {{"task", true}, {"queued_ns"}}},
                              untimed = {"gpu", "not timed: ", .numbers = {{"task", true}},
                                         .is_instant = true};

typedef struct timing {
    weft__link link;
    weft__cu_event before, after;
    weft__stream *stream;
    weft__event event; /* until it is read, it begins when it was queued */
} timing;

/* One for each context that has had work timed. */
typedef struct stopwatch {
    weft__resource resource;
    weft__link link;
    weft__cu_stream idle; /* where a new reference happens at once */

    /* Under the lock over lists. */
    weft__list queued, spare;
    int timings;

    /* Under the lock over reading, as are the streams' times. */
    weft__list pending; /* older than those that are queued */
    weft__cu_event reference;
    uint64_t reference_at;
    _Atomic uint64_t read_at;
} stopwatch;

/* They are taken in this order. Queueing work seldom needs the first, which is held for longer. */
static weft__lock reading, listing;
static weft__list stopwatches; /* under the second; a shutdown takes both to remove one */
static int lanes;              /* under the second */

static timing *timing_at(weft__link *link) { return weft__container(link, timing, link); }
static stopwatch *stopwatch_at(weft__link *link) { return weft__container(link, stopwatch, link); }

static void shelve(weft__list *list, timing *pair) {
    weft__lock_acquire(&listing);
    weft__list_append(list, &pair->link);
    weft__lock_release(&listing);
}

static void record_untimed(weft__event *event) {
    event->type = &untimed;
    event->end = event->begin;
    weft__trace_record(event, 0);
}

/* ---- Reading, with its lock held and the context bound. ---- */

static weft__cu_result measure(int64_t *nanoseconds, weft__cu_event from, weft__cu_event to) {
    float milliseconds = 0;
    weft__cu_result result = weft__cu.cuEventElapsedTime(&milliseconds, from, to);
    *nanoseconds = llround(milliseconds * 1e6);
    return result;
}

static void place(weft__event *event, uint64_t estimate, uint64_t length, uint64_t earliest) {
    uint64_t queued = event->begin, now = weft_now();
    if (earliest < queued) earliest = queued;
    if (estimate + length > now) estimate = now - length;
    event->begin = estimate > earliest ? estimate : earliest;
    event->end = event->begin + length;
    event->numbers[1] = (int64_t)(event->begin - queued);
}

static void record_timed(stopwatch *watch, timing *done, int64_t gap, int64_t length) {
    place(&done->event, watch->reference_at + (uint64_t)gap, (uint64_t)length,
          done->stream->timed_until);
    weft__trace_record(&done->event, 0);
    watch->reference_at = done->stream->timed_until = done->event.end;
    weft__cu_event unused = watch->reference;
    watch->reference = done->after;
    done->after = unused;
}

/* False if the work has not finished. After a fault, nothing can be read. */
static bool read_timing(stopwatch *watch, timing *done) {
    int64_t length, gap = 0;
    weft__cu_result result = measure(&length, done->before, done->after);
    if (!result) result = measure(&gap, watch->reference, done->before);
    if (result == WEFT__CU_NOT_READY) return false;
    if (result)
        record_untimed(&done->event);
    else
        record_timed(watch, done, gap, length);
    weft__list_remove(&watch->pending, &done->link);
    shelve(&watch->spare, done);
    return true;
}

static weft__link *first_pending(stopwatch *watch) {
    weft__lock_acquire(&listing);
    for (weft__link *link; (link = weft__list_take(&watch->queued));)
        weft__list_append(&watch->pending, link);
    weft__lock_release(&listing);
    return watch->pending.first;
}

/* What is behind unfinished work is not asked about. */
static int read_finished(void *arg) {
    static uint64_t round;
    stopwatch *watch = arg;
    round++;
    for (weft__link *link = first_pending(watch), *next; link; link = next) {
        next = link->next;
        timing *each = timing_at(link);
        if (each->stream->unfinished_in != round && !read_timing(watch, each))
            each->stream->unfinished_in = round;
    }
    return 0;
}

/* ---- Stopwatches. ---- */

/* With the lock over lists held. A shutdown that cannot bind a context, as after the driver has
 * ended, leaves its stopwatch behind, with a context and streams that may have been freed. */
static weft__link *first_alive(weft__link *link) {
    while (link && stopwatch_at(link)->resource.generation != weft__gpu_generation)
        link = link->next;
    return link;
}

static stopwatch *next_stopwatch(const stopwatch *watch) {
    weft__lock_acquire(&listing);
    weft__link *link = first_alive(watch ? watch->link.next : stopwatches.first);
    weft__lock_release(&listing);
    return link ? stopwatch_at(link) : NULL;
}

static void read_all(void *unused) {
    (void)unused;
    weft__lock_acquire(&reading);
    for (stopwatch *each = NULL; (each = next_stopwatch(each));)
        if (first_pending(each)) weft__context_bind(each->resource.context, read_finished, each);
    weft__lock_release(&reading);
}

/* A forked child must not call the driver, and may find a lock taken. */
static void flush(void) {
    if (!weft__gpu_forked) weft__run_safe(read_all, NULL);
}

static void free_timing(timing *each) {
    if (each->before) weft__cu.cuEventDestroy(each->before);
    if (each->after) weft__cu.cuEventDestroy(each->after);
    weft__free(each);
}

static void free_stopwatch(stopwatch *watch) {
    for (weft__link *link; (link = weft__list_take(&watch->pending));) free_timing(timing_at(link));
    for (weft__link *link; (link = weft__list_take(&watch->spare));) free_timing(timing_at(link));
    if (watch->reference) weft__cu.cuEventDestroy(watch->reference);
    if (watch->idle) weft__cu.cuStreamDestroy(watch->idle);
    weft__free(watch);
}

static void destroy(weft__resource *resource) {
    stopwatch *watch = weft__container(resource, stopwatch, resource);
    weft__lock_acquire(&reading);
    weft__cu.cuStreamSynchronize(watch->idle);
    read_finished(watch);
    weft__lock_acquire(&listing);
    weft__list_remove(&stopwatches, &watch->link);
    weft__lock_release(&listing);
    weft__lock_release(&reading);
    free_stopwatch(watch);
}

/* The driver ends in an exit handler of its own, before the trace does. Later handlers run first.
 */
static stopwatch *add_stopwatch(weft__context *context) {
    static bool flushes_at_exit;
    if (!flushes_at_exit) flushes_at_exit = atexit(flush) == 0;
    stopwatch *watch = weft__cu.cuEventElapsedTime ? weft__alloc_no_error(sizeof *watch) : NULL;
    if (!watch) return NULL;
    if (weft__cu.cuStreamCreate(&watch->idle, WEFT__CU_STREAM_NON_BLOCKING) ||
        weft__cu.cuEventCreate(&watch->reference, 0)) {
        free_stopwatch(watch);
        return NULL;
    }
    weft__resource_add(&watch->resource, context, destroy);
    weft__list_append(&stopwatches, &watch->link);
    return watch;
}

/* NULL if the context cannot have one. */
static stopwatch *stopwatch_for(weft__stream *stream) {
    weft__lock_acquire(&listing);
    if (!stream->lane) stream->lane = ++lanes;
    weft__link *link = first_alive(stopwatches.first); /* the dead are all older */
    while (link && stopwatch_at(link)->resource.context != stream->context) link = link->next;
    stopwatch *watch = link ? stopwatch_at(link) : add_stopwatch(stream->context);
    weft__lock_release(&listing);
    return watch;
}

static int read_oldest(void *stream) {
    stopwatch *watch = stopwatch_for(stream);
    if (!watch || !weft__lock_try(&reading)) return false;
    weft__link *link = first_pending(watch);
    while (link && timing_at(link)->stream != stream) link = link->next;
    bool was_read = link && read_timing(watch, timing_at(link));
    weft__lock_release(&reading);
    return was_read;
}

bool weft__timing_read_one(weft__stream *stream) {
    return weft__context_run(stream->context, read_oldest, stream) == 1; /* errors are negative */
}

/* ---- Queueing. ---- */

static void catch_up(stopwatch *watch) {
    weft__lock_acquire(&reading);
    read_finished(watch);
    uint64_t now = weft_now();
    if (!watch->pending.first && now > watch->reference_at + STALE_AFTER &&
        !weft__cu.cuEventRecord(watch->reference, watch->idle))
        watch->reference_at = now;
    watch->read_at = now;
    weft__lock_release(&reading);
}

/* A timing whose events could not be made still counts, which bounds the attempts. */
static timing *take_timing(stopwatch *watch) {
    weft__lock_acquire(&listing);
    weft__link *link = weft__list_take(&watch->spare);
    bool adds = !link && watch->timings < MOST_TIMINGS;
    watch->timings += adds;
    weft__lock_release(&listing);
    if (link) return timing_at(link);
    timing *made = adds ? weft__alloc_no_error(sizeof *made) : NULL;
    if (!made ||
        !(weft__cu.cuEventCreate(&made->before, 0) || weft__cu.cuEventCreate(&made->after, 0)))
        return made;
    free_timing(made);
    return NULL;
}

static timing *find_timing(stopwatch *watch) {
    timing *pair = weft_now() < watch->read_at + STALE_AFTER ? take_timing(watch) : NULL;
    if (pair) return pair;
    catch_up(watch);
    return take_timing(watch);
}

int weft__timing_issue(weft__stream *stream, const char *name,
                       int (*issue)(weft__cu_stream handle, void *arg), void *arg) {
    stopwatch *watch = stopwatch_for(stream);
    timing *pair = watch ? find_timing(watch) : NULL;
    weft__lane lane = {"stream", stream->lane, stream->context->device->info.device + 1};
    weft__event event = {&timed, lane, weft_now(), .numbers = {(intptr_t)weft__task_self()}};
    snprintf(event.text, sizeof event.text, "%s", name);
    bool is_timed = pair && !weft__cu.cuEventRecord(pair->before, stream->handle);
    int error = issue(stream->handle, arg);
    is_timed = is_timed && !error && !weft__cu.cuEventRecord(pair->after, stream->handle);
    if (!is_timed && !error) record_untimed(&event);
    if (!pair) return error;
    pair->stream = stream;
    pair->event = event;
    shelve(is_timed ? &watch->queued : &watch->spare, pair);
    return error;
}

WEFT__REGISTER static void register_source(void) {
    static weft__trace_source source = {flush};
    weft__trace_register(&source);
}
