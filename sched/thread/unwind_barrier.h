/* A fence marks a frame of the runtime's that no longjmp may pass: one that runs a loop's bodies, a
 * reduction, a job, a recording or a blocking region. It lies in that frame, and only its task
 * touches it. A longjmp can only be noticed afterwards, but an exception is stopped on the spot. */
#pragma once
#include "base/runtime/crash.h"
#include "sched/thread/task_record.h"

typedef struct weft__unwind_barrier {
    const struct weft__unwind_barrier *intact; /* its own address, until the frame is overwritten */
    weft__innermost_barrier outer;
} weft__unwind_barrier;

static inline void weft__unwind_barrier_begin(weft_task *self, weft__unwind_barrier *fence,
                                              const char *what) {
    *fence = (weft__unwind_barrier){fence, self->barrier};
    self->barrier = (weft__innermost_barrier){fence, what};
}

static inline void weft__unwind_barrier_end(weft_task *self, const weft__unwind_barrier *fence) {
    self->barrier = fence->outer;
}

/* weft__call_no_throw behind a barrier, for the task that is running. */
static inline void weft__call_behind_barrier(weft_task *self, void (*fn)(void *arg), void *arg,
                                             const char *what) {
    weft__unwind_barrier fence;
    weft__unwind_barrier_begin(self, &fence, what);
    weft__call_no_throw(fn, arg, what);
    weft__unwind_barrier_end(self, &fence);
}

/* debug/ sets this before main. */
extern void (*weft__longjmp_checker)(const weft_task *self);

/* In a checked build: ends the process with a report if only a forbidden jump can have brought the
 * caller here. */
static inline void weft__check_for_longjmp(const weft_task *self) {
    if (WEFT_CHECKED) weft__longjmp_checker(self);
}
