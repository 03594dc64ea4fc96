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
    return weft__likely(thread && !thread->task->region && !weft__world_wants(thread));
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
    if (weft__unlikely(self->region)) weft__leave_slowly(self);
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
    thread->task->pins++;
    return thread->task;
}

static inline void weft__leave_pinned(weft_task *self, bool attached_here) {
    if (weft__unlikely(attached_here || self->region || self->thread->tied))
        weft__leave_pinned_slowly(self, attached_here);
    else
        self->pins--;
}

/* weft_blocking, but never refused, and pthread_cancel does not act inside it. At max_threads it
 * takes the last thread, and other tasks wait for it, so fn should end without their help. */
void weft__blocking(void (*fn)(void *arg), void *arg);

/* Runs a short foreign call, such as one into a driver, where collections neither wait for it nor
 * signal it. Unlike weft_blocking it keeps the core. fn must not call Weft, except to take a
 * weft__lock, allocate a record, fail or log. Works on unattached threads, and nests. */
void weft__run_safe(void (*fn)(void *arg), void *arg);

/* For a task as it starts. Where no thread is to spare, others wait for this one. */
void weft__pin_for_life(weft_task *self);

/* For a thread that is exiting inside a blocking region, whose frames are gone. pthread_cancel
 * skips their clean-ups if the host's code has no unwinding tables. */
void weft__region_abandon(weft_task *self);

/* How many brackets are open inside the task's blocking region, which it must have. */
unsigned weft__region_calls(const weft_task *self);

/* Inside a bracket: closes those around it, and drops pins, until no more than these are left. */
void weft__calls_unwind(weft_task *self, int pins, int host_pins, int calls);

/* Starts a detached task that the host has not asked for. A worker that runs only such tasks takes
 * none of the host's signals. */
int weft__spawn_internal(void *(*fn)(void *arg), const char *name);

/* Says that the calling task, which is detached, is about to return and will not wait again, so a
 * shutdown need not refuse because of it. */
void weft__task_retire(weft_task *self);
