/* How the layers above run inside the scheduler's rules. */
#pragma once
#include "sched/thread/unwind_barrier.h"
#include "sched/thread/world.h"

weft_task *weft__enter_slowly(int *error);
void weft__leave_slowly(weft_task *self);
weft_task *weft__enter_pinned_slowly(bool *attached_here);
void weft__leave_pinned_slowly(weft_task *self, bool attached_here);

static inline bool weft__may_just_enter(weft__thread *thread) {
    if (WEFT_CHECKED && thread) weft__check_for_longjmp(thread->task);
    return weft__likely(thread && !thread->task->calls.region && !weft__world_wants(thread));
}

/* Brackets a public function that waits or touches collected objects. Entering attaches the thread,
 * leaves its blocking region if it is in one, and answers a stop of the world. It returns the
 * calling task, or NULL with weft_last_error set and *error its code. Brackets nest. */
static inline weft_task *weft__enter(int *error) {
    weft__thread *thread = weft__thread_self();
    if (!weft__may_just_enter(thread)) return weft__enter_slowly(error);
    if (!thread->task) __builtin_unreachable(); /* so NULL always comes with *error */
    return thread->task;
}

static inline void weft__leave(weft_task *self) {
    if (weft__unlikely(self->calls.region)) weft__leave_slowly(self);
}

/* weft__leave as a clean-up, for a function that the host's exceptions may pass. */
static inline void weft__leave_on_exit(weft_task *const *self) {
    if (*self) weft__leave(*self);
}

/* The bracket of a managed cfunction: the same, but pinned, and leaving also detaches the thread if
 * entering attached it. Both keep errno. */
static inline weft_task *weft__enter_pinned(bool *attached_here) {
    weft__thread *thread = weft__thread_self();
    if (!weft__may_just_enter(thread)) return weft__enter_pinned_slowly(attached_here);
    *attached_here = false;
    thread->task->calls.pins++;
    return thread->task;
}

static inline void weft__leave_pinned(weft_task *self, bool attached_here) {
    if (weft__unlikely(attached_here || self->calls.region || self->thread->worker.is_locked))
        weft__leave_pinned_slowly(self, attached_here);
    else
        self->calls.pins--;
}

/* weft_blocking, but never refused, and pthread_cancel does not act inside it. At max_threads it
 * takes the last thread, and other tasks wait for it, so fn should end without their help. */
void weft__blocking(void (*fn)(void *arg), void *arg);

static inline void weft__calls_reset(weft_task *task) {
    task->calls.pins = task->calls.host_pins = 0;
}

/* A pin of the runtime's own, for a short time. Unlike weft_pin it never adds a worker. */
static inline void weft__pin(weft_task *self) { self->calls.pins++; }
static inline void weft__unpin(weft_task *self) { self->calls.pins--; }

/* How many of the task's pins weft_unpin cannot undo. */
static inline unsigned weft__runtime_pins(const weft_task *self) {
    return self->calls.pins - self->calls.host_pins;
}

/* For a task as it starts. Where no thread is to spare, others wait for this one. */
void weft__pin_for_life(weft_task *self);

/* For a thread that is exiting inside a blocking region, whose frames are gone. pthread_cancel
 * skips their clean-ups if the host's code has no unwinding tables. */
void weft__region_abandon(weft_task *self);

/* How many brackets are open inside the task's blocking region, which it must have. */
unsigned weft__region_calls(const weft_task *self);

/* Inside a bracket: closes those around it, and drops pins, until no more than these are left. */
void weft__calls_unwind(weft_task *self, int pins, int host_pins, int calls);
