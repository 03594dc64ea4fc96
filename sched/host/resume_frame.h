/* What a task has begun and not yet ended, and how that is divided among the coroutines that it is
 * running. Only the task touches it, and a pause. */
#pragma once
#include "sched/run/call.h"
#include "sched/run/job.h"
#include "sched/run/task_state.h"

/* How deep a task is in each thing that nests. */
typedef struct weft__depths {
    int pins, host_pins, calls, shields, critical;
    int scopes[WEFT__SCOPE_KINDS];
} weft__depths;

static inline weft__depths weft__depths_of(const weft_task *self) {
    weft__depths depths = {(int)self->calls.pins, (int)self->calls.host_pins,
                           self->calls.region ? (int)weft__region_calls(self) : 0,
                           (int)self->cancel.shields, (int)self->head.critical};
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        depths.scopes[index] = self->state.scopes[index];
    return depths;
}

/* One resume that is under way. It lies in the resumer's frame. */
typedef struct weft__resume_frame {
    struct weft__resume_frame *outer;
    struct weft_coroutine *coroutine;
    weft__stack *resumer;
    bool has_returned; /* the coroutine's function */

    /* The task's state at the resume. */
    weft__innermost_barrier barrier;
    weft__depths depths;
    uint64_t forks_shared;
    unsigned open_jobs;
} weft__resume_frame;
