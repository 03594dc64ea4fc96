/* What a task has begun and not yet ended, and how that is divided among the coroutines that it is
 * running. Only the task touches it, and a pause. */
#pragma once
#include "sched/run/call.h"
#include "sched/run/job.h"

typedef struct weft__depths {
    int pins, host_pins, calls, shields, collection_holds, critical, spans;
} weft__depths;

static inline weft__depths weft__depths_of(const weft_task *self) {
    return (weft__depths){(int)self->pins,
                          (int)self->host_pins,
                          self->region ? (int)weft__region_calls(self) : 0,
                          (int)self->holds,
                          self->collection_holds,
                          (int)self->head.critical,
                          self->end_span != NULL};
}

/* One resume that is under way, in the resumer's frame. */
typedef struct weft__resume_frame {
    struct weft__resume_frame *outer;
    struct weft_coroutine *coroutine;
    weft__stack *resumer;
    bool returned;
    /* The task's, as the coroutine got it. */
    weft__innermost_barrier fence;
    weft__depths depths;
    uint64_t forks;
    unsigned parallel;
} weft__resume_frame;

/* The layer above says here how a hold on collection ends. */
extern int (*weft__collection_release)(void);
