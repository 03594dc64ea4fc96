/* Entering and leaving the runtime, and pins.
 *
 * A pinned task is locked to its thread: it waits by blocking the thread, and never migrates. A
 * blocking region (weft_blocking) runs foreign code pinned and safe. When that code calls back into
 * Weft, weft__enter suspends the region and weft__leave resumes it. */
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

/* Every public function that waits or touches collected objects starts with weft__enter and ends
 * with weft__leave. Entering attaches the thread, suspends its blocking region if it is in one, and
 * is a safepoint. It returns the calling task, or NULL with weft_last_error set and its code in
 * *error. Such pairs nest. */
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

/* The same pair for a managed cfunction. The task is pinned in between, and leaving detaches the
 * thread if entering attached it. Both keep errno. */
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

/* Like weft_blocking, but it never fails, and pthread_cancel does not act inside it. At max_threads
 * it takes the last worker and other tasks wait, so fn must be able to end without them. */
void weft__blocking(void (*fn)(void *arg), void *arg);

static inline void weft__calls_reset(weft_task *task) {
    task->calls.pins = task->calls.host_pins = 0;
}

/* A short pin for the runtime's own use. Unlike weft_pin, it never starts a replacement worker. */
static inline void weft__pin(weft_task *self) { self->calls.pins++; }
static inline void weft__unpin(weft_task *self) { self->calls.pins--; }

/* How many of the task's pins weft_unpin cannot undo. */
static inline unsigned weft__runtime_pins(const weft_task *self) {
    return self->calls.pins - self->calls.host_pins;
}

/* Pins a starting task until it ends, for the "pin_tasks" setting. If no replacement worker can be
 * started, other tasks wait for this one. */
void weft__pin_for_life(weft_task *self);

/* Ends the blocking region of a thread that is exiting inside it. pthread_cancel skips the region's
 * clean-up functions if the host's code has no unwinding tables. */
void weft__region_abandon(weft_task *self);

/* How many calls of weft__enter are open inside the task's innermost blocking region. It must have
 * one. */
unsigned weft__region_calls(const weft_task *self);

/* After weft__enter, for a longjmp: undoes pins, and the outer calls of weft__enter that were
 * skipped, until at most the given numbers are left. */
void weft__calls_unwind(weft_task *self, int pins, int host_pins, int calls);
