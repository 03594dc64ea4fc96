/* The scheduler's events in a trace. Unless one says otherwise, these are called only while
 * weft__tracing(), on an attached thread, and neither wait nor allocate. */
#pragma once
#include "base/trace/trace.h"
#include "sched/thread/thread.h"
#include <weft/runtime.h>

/* ---- Spans: stretches of the calling task's time. ---- */

/* For any caller: when a span begins, or 0 if there is no trace. */
static inline uint64_t weft__span_begin(void) { return weft__tracing() ? weft_now() : 0; }

/* Records a span that ends now, and returns the time. The span goes on the thread's lane, unless
 * the task has switched out since `begin`. */
uint64_t weft__span_end(const weft__event_type *type, uint64_t begin, int64_t first,
                        int64_t second);

/* Records an event as it is. */
void weft__span_record(const weft__event *event);

weft__lane weft__lane_of(const weft__thread *thread);

/* Copies a task's name into the event. A thief goes by the name of the task that it works for. */
void weft__event_name_task(weft__event *event, const weft_task *task);

/* ---- Tasks. ---- */

/* In a critical section: the worker switches from its present task to `next`. Either may be the
 * worker's own. */
void weft__timeline_switch(weft__thread *worker, const weft_task *next);

/* The same when the present task ends. A thief's slice is recorded earlier, by
 * weft__timeline_thief_ends, while its owner's name is still valid. */
void weft__timeline_task_ends(weft__thread *worker);
void weft__timeline_thief_ends(void);

/* In a critical section: the worker has stolen a task from `victim`, or some of a job from
 * `owner`. */
void weft__timeline_steal(const weft__thread *victim, const weft_task *task);
void weft__timeline_steal_job(const weft_task *owner);

/* Around the time that a pinned task blocks its thread. Tracing may start or end in between, so
 * either may be called alone. */
void weft__timeline_block(weft_task *self);
void weft__timeline_unblock(weft_task *self);

/* Around a wait that polls and yields, so that it shows as one wait. `what` is a string literal.
 * The end must be called exactly when the beginning was. */
void weft__timeline_poll_begin(weft_task *self, const char *what);
void weft__timeline_poll_end(weft_task *self);
