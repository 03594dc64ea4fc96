/* The scheduler's events in a trace. Unless one says otherwise, these are called only while
 * weft__tracing(), on an attached thread, and neither wait nor allocate. */
#pragma once
#include "base/trace/trace.h"
#include "sched/thread/thread.h"
#include <weft/runtime.h>

/* ---- Spans of the calling task's own. ---- */

/* For any caller: when a span begins, or 0 if there is no trace. */
static inline uint64_t weft__span_begin(void) { return weft__tracing() ? weft_now() : 0; }

/* Ends one now, and returns that time. It goes on the thread's lane, unless the task has left its
 * thread since it began. */
uint64_t weft__span_end(const weft__event_type *type, uint64_t begin, int64_t first,
                        int64_t second);

/* Records an event as it is. */
void weft__span_record(const weft__event *event);

weft__lane weft__lane_of(const weft__thread *thread);

/* Gives an event the name of a task, or of the one whose work that has stolen. */
void weft__event_name_task(weft__event *event, const weft_task *task);

/* ---- Tasks. ---- */

/* In a critical section: the worker leaves the task that it has, if any, for next, if any. */
void weft__timeline_switch(weft__thread *worker, const weft_task *next);

/* The same as its task ends. A thief's turn has been recorded by then, while its employer lived. */
void weft__timeline_task_ends(weft__thread *worker);
void weft__timeline_thief_ends(void);

/* In a critical section: the worker has taken a task from the victim, or a part of its jobs. */
void weft__timeline_steal(const weft__thread *victim, const weft_task *task);
void weft__timeline_steal_job(const weft_task *owner);

/* Brackets the time that a pinned task blocks its thread. Either may be called alone. */
void weft__timeline_block(weft_task *self);
void weft__timeline_unblock(weft_task *self);

/* Brackets a wait that yields again and again, so that it shows as one. what is a literal. The end
 * is called if and only if the beginning was. */
void weft__timeline_poll_begin(weft_task *self, const char *what);
void weft__timeline_poll_end(weft_task *self);
