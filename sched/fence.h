/* A fence marks a frame of the runtime's that no jump may pass: one that runs a loop's bodies, a
 * reduction, a shared job, a recording or a blocking region. It lies in that frame, and only its
 * task touches it. */
#pragma once
#include "sched/task.h"

typedef struct weft__fence {
    const struct weft__fence *intact; /* its own address, until the frame is overwritten */
    weft__last_fence outer;
} weft__fence;

static inline void weft__fence_begin(weft_task *self, weft__fence *fence, const char *what) {
    *fence = (weft__fence){fence, self->fence};
    self->fence = (weft__last_fence){fence, what};
}

static inline void weft__fence_end(weft_task *self, const weft__fence *fence) {
    self->fence = fence->outer;
}

void weft__fences_verify(const weft_task *self);

/* In a checked build: ends the process with a report if only a forbidden jump can have brought the
 * caller here. */
static inline void weft__fences_check(const weft_task *self) {
    if (WEFT_CHECKED) weft__fences_verify(self);
}
