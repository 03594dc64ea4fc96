/* An unwind barrier marks a frame of the runtime that the host must not unwind: one that runs loop
 * bodies, a reduction, a job, a GPU recording or a blocking region. Other threads may be using such
 * a frame. The record lies in that frame, and only its task touches it. A C++ exception is stopped
 * at the barrier, with a report. A longjmp cannot be stopped, so checked builds detect it
 * afterwards, from a record that has been overwritten or is below the stack pointer. */
#pragma once
#include "base/runtime/crash.h"
#include "sched/thread/task_record.h"

typedef struct weft__unwind_barrier {
    const struct weft__unwind_barrier *intact; /* its own address, until the frame is overwritten */
    weft__innermost_barrier outer;
} weft__unwind_barrier;

static inline void weft__unwind_barrier_begin(weft_task *self, weft__unwind_barrier *barrier,
                                              const char *what) {
    *barrier = (weft__unwind_barrier){barrier, self->barrier};
    self->barrier = (weft__innermost_barrier){barrier, what};
}

static inline void weft__unwind_barrier_end(weft_task *self, const weft__unwind_barrier *barrier) {
    self->barrier = barrier->outer;
}

/* Calls fn behind a barrier. `self` is the running task, and `what` names fn in reports. */
static inline void weft__call_behind_barrier(weft_task *self, void (*fn)(void *arg), void *arg,
                                             const char *what) {
    weft__unwind_barrier barrier;
    weft__unwind_barrier_begin(self, &barrier, what);
    weft__call_no_throw(fn, arg, what);
    weft__unwind_barrier_end(self, &barrier);
}

/* debug/ sets this before main. */
extern void (*weft__longjmp_checker)(const weft_task *self);

/* In a checked build: ends the process with a report if the task has jumped past a barrier. */
static inline void weft__check_for_longjmp(const weft_task *self) {
    if (WEFT_CHECKED) weft__longjmp_checker(self);
}
