/* What the schedules of a loop share. Positions are counted from the loop's begin, so that any two
 * int64 bounds work. */
#pragma once
#include "sched/run/cancel.h"
#include "sched/run/job.h"
#include "sched/run/mailbox.h"
#include "sched/run/task.h"
#include "sched/run/timeline.h"
#include "sched/thread/root_range.h"
#include <weft/loop.h>

/* In the caller's frame, which outlasts every thief. */
typedef struct weft__loop {
    weft__job job; /* counts the thieves; the default schedule lists ranges instead */
    int (*body)(int64_t begin, int64_t end, void *arg);
    void *arg;
    uint64_t begin, count;
    uint64_t chunk; /* the largest range, and the only size unless `adapts` */
    bool adapts;
    unsigned limit; /* which is the number of parts of a static loop */
    size_t scratch_size;
    weft_task *caller;
    uint64_t started;
    _Atomic uint64_t next; /* of the queued schedules */
    weft__message message; /* what a static loop sends to its workers */
    uint16_t *left;        /* under the caller's jobs_lock: static parts that nobody has taken */
    _Atomic unsigned left_count;

    atomic_bool failed;
    weft__spin failure_lock; /* over the lowest failure so far */
    int result;
    uint64_t failure_at;
    weft__cause cause;
} weft__loop;

/* The schedules. Each does the caller's share, and may return while thieves still run. */
void weft__loop_split(weft_task *self, weft__loop *loop);
void weft__loop_static(weft_task *self, weft__loop *loop);
void weft__loop_queued(weft_task *self, weft__loop *loop);

/* For the caller: brackets the time that the loop itself is a job to steal from. */
void weft__loop_list(weft_task *self, weft__loop *loop, const weft__job_type *type);
void weft__loop_unlist(weft_task *self, weft__loop *loop);

/* For the caller: waits for the thieves, and stays in the loop. */
void weft__loop_await(weft_task *self, weft__loop *loop);

/* One task's share of a loop. */
typedef void weft__loop_share(weft_task *self, weft__loop *loop);

/* In a critical section: has the new task run a share. */
void weft__loop_enlist(weft__loop *loop, weft_task *thief, void *(*fn)(void *));

/* The body of such an fn, up to where the thief only has to call weft__job_finish. */
void weft__loop_take_part(weft_task *self, weft__loop *loop, weft__loop_share *share);

/* Ends the span of a part that a task was given, whose beginning is not 0. */
void weft__loop_trace_part(const weft__loop *loop, uint64_t began, uint64_t from, uint64_t to);

void weft__loop_fail(weft_task *self, weft__loop *loop, uint64_t at, int result);
void weft__loop_cancel(weft_task *self, weft__loop *loop, uint64_t at);

static inline void weft__loop_run_body(weft_task *self, weft__loop *loop, uint64_t from,
                                       uint64_t to) {
    if (weft__unlikely(weft__canceled(self))) {
        weft__loop_cancel(self, loop, from);
        return;
    }
    int result = loop->body((int64_t)(loop->begin + from), (int64_t)(loop->begin + to), loop->arg);
    if (weft__unlikely(result)) weft__loop_fail(self, loop, from, result);
}

/* Sizes each range by how long the last one took. */
typedef struct weft__pace {
    uint64_t chunk, since;
    unsigned untimed; /* ranges since then */
} weft__pace;

/* After a range of that length. A thief also gives its core up here if another thread needs it. */
void weft__pace_update(weft__pace *pace, weft_task *self, const weft__loop *loop, uint64_t length);
