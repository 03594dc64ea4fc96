/* Resume frames, which record the coroutines that a task is running.
 *
 * Pins, cancellation shields, critical sections and the like are counted in the task, not in the
 * coroutine. A resume frame notes those counts at the resume, so whatever exceeds them belongs to
 * the coroutine. Only the task changes its frames. A pause and a dump read them. */
#pragma once
#include "sched/run/call.h"
#include "sched/run/job.h"
#include "sched/run/task_state.h"

/* How many of each nesting construct a task has begun and not ended. `calls` counts the calls of
 * weft__enter that are open inside a blocking region. */
typedef struct weft__depths {
    int pins, host_pins, calls, shields, critical;
    int scopes[WEFT__SCOPE_KINDS];
} weft__depths;

static inline void weft__depths_read(const weft_task *self, weft__depths *depths) {
    depths->pins = (int)self->calls.pins;
    depths->host_pins = (int)self->calls.host_pins;
    depths->calls = self->calls.region ? (int)weft__region_calls(self) : 0;
    depths->shields = (int)self->cancel.shields;
    depths->critical = (int)self->head.critical;
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        depths->scopes[index] = self->state.scopes[index];
}

static inline weft__depths weft__depths_of(const weft_task *self) {
    weft__depths depths;
    weft__depths_read(self, &depths);
    return depths;
}

/* One call of weft_coroutine_resume that has not returned. It lives on the resumer's stack. The
 * task's host.resume points to the innermost. */
typedef struct weft__resume_frame {
    struct weft__resume_frame *outer; /* NULL unless the resumer is a coroutine too */
    struct weft_coroutine *coroutine;
    weft__stack *resumer; /* the stack that a yield switches back to */
    bool has_returned;    /* the coroutine's function has returned, and not just yielded */

    /* The task's state at the resume. */
    weft__innermost_barrier barrier;
    weft__depths depths;
    uint64_t forks_mark;
    unsigned open_jobs;
} weft__resume_frame;
