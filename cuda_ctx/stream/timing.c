/* Timing the GPU's work for a trace, without ever waiting for that work. A pair of CUDA events is
 * recorded around each piece of work, and read after it has finished. Reading is slow, so it is
 * mostly left to tasks that are waiting for the GPU anyway.
 *
 * The driver gives only the time between two events, as a float. So each pair is measured from a
 * reference event, normally the end of the pair that was read before, whose time on the CPU's clock
 * is an estimate. Work cannot start before it was queued or end after it was read, and clamping to
 * those bounds keeps the estimate within a few microseconds. */
#include "cuda_ctx/stream/timing.h"
#include "base/os/system.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/trace/trace.h"
#include "cuda_ctx/stream/generation.h"
#include "sched/mutator.h"
#include <stdio.h>
#include <stdlib.h>
#include <weft/runtime.h>

enum {
    MOST_TIMINGS = 8192,      /* in each context */
    STALE_AFTER = 1000000000, /* in nanoseconds; up to here, a float is accurate to 100 ns */
};

static const weft__event_type timed = {"gpu", "", .numbers = {{"task", true}, {"queued_ns"}}},
                              untimed = {"gpu", "not timed: ", .numbers = {{"task", true}},
                                         .is_instant = true};

typedef struct timing {
    weft__link link;
    weft__cu_event before, after;
    weft__stream *stream;
    weft__event event; /* until the pair is read, `begin` is when the work was queued */
} timing;

/* One for each context that has had work timed. */
typedef struct context_timer {
    weft__resource resource;
    weft__link link;
    weft__cu_stream idle_stream; /* has no work, so an event on it completes at once */

    /* Under list_lock. */
    weft__list queued, free_list;
    int timings;

    /* Under read_lock, as are each stream's `timed_until` and `unfinished_in`. */
    weft__list pending; /* unread timings, moved here from `queued` */
    weft__cu_event reference;
    uint64_t reference_at;
    _Atomic uint64_t read_at;
} context_timer;

/* read_lock is taken before list_lock. It is held for longer, and queuing work seldom needs it. */
static weft__lock read_lock, list_lock;
static weft__list timers; /* under list_lock; removing one takes read_lock too */
static int lanes;         /* under list_lock */

static timing *timing_at(weft__link *link) { return weft__container(link, timing, link); }
static context_timer *timer_at(weft__link *link) {
    return weft__container(link, context_timer, link);
}

static void append_timing(weft__list *list, timing *pair) {
    weft__lock_acquire(&list_lock);
    weft__list_append(list, &pair->link);
    weft__lock_release(&list_lock);
}

static void record_untimed(weft__event *event) {
    event->type = &untimed;
    event->end = event->begin;
    weft__trace_record(event, 0);
}

/* ---- Reading timings. read_lock is held and the context is bound. ---- */

static weft__cu_result measure(int64_t *nanoseconds, weft__cu_event from, weft__cu_event to) {
    float milliseconds = 0;
    weft__cu_result result = weft__cu.cuEventElapsedTime(&milliseconds, from, to);
    *nanoseconds = (int64_t)(milliseconds * 1e6);
    return result;
}

/* Clamps the estimated start, so that the work begins after it was queued and after `earliest`, and
 * ends by now. */
static void set_event_times(weft__event *event, uint64_t estimate, uint64_t length,
                            uint64_t earliest) {
    uint64_t queued = event->begin, now = weft_now();
    if (earliest < queued) earliest = queued;
    if (estimate + length > now) estimate = now - length;
    event->begin = estimate > earliest ? estimate : earliest;
    event->end = event->begin + length;
    event->numbers[1] = (int64_t)(event->begin - queued);
}

static void record_timed(context_timer *timer, timing *done, int64_t gap, int64_t length) {
    set_event_times(&done->event, timer->reference_at + (uint64_t)gap, (uint64_t)length,
                    done->stream->timed_until);
    weft__trace_record(&done->event, 0);
    timer->reference_at = done->stream->timed_until = done->event.end;
    weft__cu_event unused = timer->reference;
    timer->reference = done->after;
    done->after = unused;
}

/* False if the work has not finished. After a fault the events cannot be read, and the work is
 * traced as not timed. */
static bool read_timing(context_timer *timer, timing *done) {
    int64_t length, gap = 0;
    weft__cu_result result = measure(&length, done->before, done->after);
    if (!result) result = measure(&gap, timer->reference, done->before);
    if (result == WEFT__CU_NOT_READY) return false;
    if (result)
        record_untimed(&done->event);
    else
        record_timed(timer, done, gap, length);
    weft__list_remove(&timer->pending, &done->link);
    append_timing(&timer->free_list, done);
    return true;
}

static weft__link *first_pending(context_timer *timer) {
    weft__lock_acquire(&list_lock);
    for (weft__link *link; (link = weft__list_take(&timer->queued));)
        weft__list_append(&timer->pending, link);
    weft__lock_release(&list_lock);
    return timer->pending.first;
}

/* Reads every timing that has finished. Once a stream's timing is found unfinished, that stream's
 * later timings are skipped. */
static int read_finished(void *arg) {
    static uint64_t round;
    context_timer *timer = arg;
    round++;
    for (weft__link *link = first_pending(timer), *next; link; link = next) {
        next = link->next;
        timing *each = timing_at(link);
        if (each->stream->unfinished_in != round && !read_timing(timer, each))
            each->stream->unfinished_in = round;
    }
    return 0;
}

/* ---- Each context's timer. ---- */

/* Skips the timers of earlier generations, with list_lock held. A shutdown that cannot bind a
 * context, as after the driver's exit handler, leaves that context's timer in the list, pointing to
 * records that may have been freed. */
static weft__link *first_current(weft__link *link) {
    while (link && timer_at(link)->resource.generation != weft__gpu_generation) link = link->next;
    return link;
}

static context_timer *next_timer(const context_timer *timer) {
    weft__lock_acquire(&list_lock);
    weft__link *link = first_current(timer ? timer->link.next : timers.first);
    weft__lock_release(&list_lock);
    return link ? timer_at(link) : NULL;
}

static void read_all(void *unused) {
    (void)unused;
    weft__lock_acquire(&read_lock);
    for (context_timer *each = NULL; (each = next_timer(each));)
        if (first_pending(each)) weft__context_bind(each->resource.context, read_finished, each);
    weft__lock_release(&read_lock);
}

/* A child process must not call the driver, and may find a lock held by a thread that is gone. */
static void flush(void) {
    if (!weft__gpu_forked) weft__run_safe(read_all, NULL);
}

static void free_timing(timing *each) {
    if (each->before) weft__cu.cuEventDestroy(each->before);
    if (each->after) weft__cu.cuEventDestroy(each->after);
    weft__free(each);
}

static void free_timer(context_timer *timer) {
    for (weft__link *link; (link = weft__list_take(&timer->pending));) free_timing(timing_at(link));
    for (weft__link *link; (link = weft__list_take(&timer->free_list));)
        free_timing(timing_at(link));
    if (timer->reference) weft__cu.cuEventDestroy(timer->reference);
    if (timer->idle_stream) weft__cu.cuStreamDestroy(timer->idle_stream);
    weft__free(timer);
}

static void destroy(weft__resource *resource) {
    context_timer *timer = weft__container(resource, context_timer, resource);
    weft__lock_acquire(&read_lock);
    weft__cu.cuStreamSynchronize(timer->idle_stream);
    read_finished(timer);
    weft__lock_acquire(&list_lock);
    weft__list_remove(&timers, &timer->link);
    weft__lock_release(&list_lock);
    weft__lock_release(&read_lock);
    free_timer(timer);
}

/* The driver shuts down in its own exit handler, before the trace is written. Exit handlers run in
 * reverse order, so `flush`, which is registered later, reads the timings while the driver
 * works. */
static context_timer *add_timer(weft__context *context) {
    static bool flushes_at_exit;
    if (!flushes_at_exit) flushes_at_exit = weft__process_atexit(flush);
    context_timer *timer = weft__cu.cuEventElapsedTime ? weft__alloc_no_error(sizeof *timer) : NULL;
    if (!timer) return NULL;
    if (weft__cu.cuStreamCreate(&timer->idle_stream, WEFT__CU_STREAM_NON_BLOCKING) ||
        weft__cu.cuEventCreate(&timer->reference, 0)) {
        free_timer(timer);
        return NULL;
    }
    weft__resource_add(&timer->resource, context, destroy);
    weft__list_append(&timers, &timer->link);
    return timer;
}

/* Finds or creates the timer of the stream's context. NULL if none can be created. */
static context_timer *timer_for(weft__stream *stream) {
    weft__lock_acquire(&list_lock);
    if (!stream->lane) stream->lane = ++lanes;
    weft__link *link = first_current(timers.first); /* stale timers all come first */
    while (link && timer_at(link)->resource.context != stream->context) link = link->next;
    context_timer *timer = link ? timer_at(link) : add_timer(stream->context);
    weft__lock_release(&list_lock);
    return timer;
}

static int read_oldest(void *stream) {
    context_timer *timer = timer_for(stream);
    if (!timer || !weft__lock_try(&read_lock)) return false;
    weft__link *link = first_pending(timer);
    while (link && timing_at(link)->stream != stream) link = link->next;
    bool was_read = link && read_timing(timer, timing_at(link));
    weft__lock_release(&read_lock);
    return was_read;
}

bool weft__timing_read_one(weft__stream *stream) {
    return weft__context_run(stream->context, read_oldest, stream) == 1; /* errors are negative */
}

/* ---- Queueing. ---- */

/* Reads the finished timings. If none is left and the reference event is stale, records a new
 * one. */
static void catch_up(context_timer *timer) {
    weft__lock_acquire(&read_lock);
    read_finished(timer);
    uint64_t now = weft_now();
    if (!timer->pending.first && now > timer->reference_at + STALE_AFTER &&
        !weft__cu.cuEventRecord(timer->reference, timer->idle_stream))
        timer->reference_at = now;
    timer->read_at = now;
    weft__lock_release(&read_lock);
}

/* A timing whose events could not be created still counts towards MOST_TIMINGS, which bounds the
 * failed attempts. */
static timing *take_timing(context_timer *timer) {
    weft__lock_acquire(&list_lock);
    weft__link *link = weft__list_take(&timer->free_list);
    bool adds = !link && timer->timings < MOST_TIMINGS;
    timer->timings += adds;
    weft__lock_release(&list_lock);
    if (link) return timing_at(link);
    timing *made = adds ? weft__alloc_no_error(sizeof *made) : NULL;
    if (!made ||
        !(weft__cu.cuEventCreate(&made->before, 0) || weft__cu.cuEventCreate(&made->after, 0)))
        return made;
    free_timing(made);
    return NULL;
}

static timing *find_timing(context_timer *timer) {
    timing *pair = weft_now() < timer->read_at + STALE_AFTER ? take_timing(timer) : NULL;
    if (pair) return pair;
    catch_up(timer);
    return take_timing(timer);
}

int weft__timing_issue(weft__stream *stream, const char *name,
                       int (*issue)(weft__cu_stream handle, void *arg), void *arg) {
    context_timer *timer = timer_for(stream);
    timing *pair = timer ? find_timing(timer) : NULL;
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
    append_timing(is_timed ? &timer->queued : &timer->free_list, pair);
    return error;
}

WEFT__REGISTER static void register_source(void) {
    static weft__trace_source source = {flush};
    weft__trace_register(&source);
}
