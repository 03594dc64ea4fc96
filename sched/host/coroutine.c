/* Resuming and yielding: stackful, asymmetric coroutines, as in Lua.
 *
 * A coroutine runs as part of the task that resumes it. The resume pushes a resume frame and makes
 * the coroutine's stack the task's `stack`. So the scheduler suspends and migrates the task as
 * usual, and knows nothing of coroutines. A yield switches back to the resumer's stack, and any
 * task may resume the coroutine next.
 *
 * Each switch is inside a critical section, which one side begins and the other ends. So a pause
 * never finds a task between two stacks. Each side also sets aside its C++ exception state before
 * the switch, and puts it back afterwards. */
#include "sched/host/coroutine.h"
#include "base/runtime/check.h"
#include "sched/host/resume_frame.h"
#include "sched/run/switch.h"
#include "sched/thread/exception.h"
#include <weft/error.h>

/* Calls the coroutine's function, and returns the task that is running the coroutine by then. It is
 * out of line so that it leaves no pointer in the frame of run_to_end, which outlives the coroutine
 * and is scanned for the stack's next user. */
__attribute__((noinline)) static weft_task *run_function(weft_task *self) {
    weft_coroutine *coroutine = self->host.resume->coroutine;
    void *(*fn)(void *) = coroutine->fn, *value = coroutine->value;
    coroutine->fn = NULL;
    coroutine->value = NULL;
    weft__critical_end(self->thread);
    value = fn(value);
    self = weft__thread_self()->task;
    weft__exceptions_drop(self->thread);
    weft__critical_begin(self->thread);
    self->host.resume->coroutine->value = value;
    self->host.resume->has_returned = true;
    return self;
}

/* The entry function of a coroutine's stack. It starts and ends in a critical section. Its switch
 * returns only when the stack has been reused. */
static void run_to_end(weft_task *self) {
    self = run_function(self);
    weft__stack_switch(self->stack, self->host.resume->resumer, weft__switch_within);
}

weft__stack *weft__coroutine_take_stack(weft__thread *thread, weft_coroutine *coroutine,
                                        size_t size) {
    weft__stack *stack = weft__switch_reserve(thread, size);
    if (!stack) return NULL;
    weft__check(!stack->coroutine && !coroutine->stack);
    stack->entry = run_to_end;
    coroutine->stack = stack;
    /* Another thread may call fork() at any moment. In the child, a stack that points to a
     * coroutine must be that coroutine's stack. */
    atomic_signal_fence(memory_order_seq_cst);
    stack->coroutine = coroutine;
    return stack;
}

static void release_stack(weft__thread *thread, weft_coroutine *coroutine) {
    weft__stack *stack = coroutine->stack;
    weft__check(stack->coroutine == coroutine);
    stack->coroutine = NULL;
    atomic_signal_fence(memory_order_seq_cst); /* for fork(), as in taking the stack */
    coroutine->stack = NULL;
    stack->entry = NULL;
    weft__stack_release(&thread->stack_cache, stack);
}

void weft__coroutine_drop_stack(weft__thread *thread, weft_coroutine *coroutine) {
    weft__check(coroutine->state != WEFT__COROUTINE_RUNNING);
    /* A coroutine that has started leaves its frames on the stack, which must start afresh. */
    if (!coroutine->fn) weft__switch_restart(coroutine->stack);
    release_stack(thread, coroutine);
}

/* In a critical section: changes the state from SUSPENDED to `state`. Returns the state that it
 * found, so SUSPENDED means success. */
static uint32_t claim(weft_coroutine *coroutine, uint32_t state) {
    uint32_t found = WEFT__COROUTINE_SUSPENDED;
    atomic_compare_exchange_strong(&coroutine->state, &found, state);
    return found;
}

static int refuse(uint32_t state) {
    return state == WEFT__COROUTINE_RUNNING ? weft_fail(WEFT_EBUSY, "the coroutine is running")
                                            : weft_fail(WEFT_ECLOSED, "the coroutine has finished");
}

/* Runs a claimed coroutine until it yields or returns, and returns the value that it passes. It is
 * called and returns in a critical section, but the task may be on another thread by then. */
static inline void *switch_to(weft_task *self, weft_coroutine *coroutine, void *value) {
    weft__check(coroutine->state == WEFT__COROUTINE_RUNNING);
    weft__check(coroutine->stack->coroutine == coroutine && !self->head.newest);
    if (self->jobs.last_number < coroutine->last_job_number)
        self->jobs.last_number = coroutine->last_job_number;
    weft__resume_frame frame = {self->host.resume,
                                coroutine,
                                self->stack,
                                false,
                                self->barrier,
                                weft__depths_of(self),
                                weft__forks_mark(self),
                                weft__relaxed_load(&self->jobs.open)};
    if (!coroutine->fn) coroutine->value = value;
    self->host.resume = &frame;
    self->barrier.record = NULL;
    coroutine->stack->resumer = self->stack;
    self->stack = coroutine->stack;
    weft__stack_switch(frame.resumer, self->stack, weft__switch_within);
    weft__check(self->host.resume == &frame && self->stack == coroutine->stack);
    weft__check(weft__relaxed_load(&self->thread->world.critical) > 0);
    self->stack = frame.resumer;
    self->barrier = frame.barrier;
    self->host.resume = frame.outer;

    value = coroutine->value;
    coroutine->value = NULL;
    coroutine->last_job_number = self->jobs.last_number;
    if (frame.has_returned) release_stack(self->thread, coroutine);
    /* The release pairs with the compare-and-swap in claim. */
    atomic_store_explicit(&coroutine->state,
                          frame.has_returned ? WEFT__COROUTINE_FINISHED : WEFT__COROUTINE_SUSPENDED,
                          memory_order_release);
    return value;
}

int weft_coroutine_resume(weft_coroutine *coroutine, void **value) {
    if (!coroutine) return weft_fail(WEFT_EINVAL, "there is no coroutine to resume");
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__forks_mark(self); /* shares the resumer's forks, so any private fork is the coroutine's */
    void *passed = value ? *value : NULL;
    weft__exceptions exceptions = weft__exceptions_take(self->thread);
    weft__critical_begin(self->thread);
    uint32_t found = claim(coroutine, WEFT__COROUTINE_RUNNING);
    if (weft__likely(found == WEFT__COROUTINE_SUSPENDED))
        passed = switch_to(self, coroutine, passed);
    weft__critical_end(self->thread);
    weft__exceptions_put_back(self->thread, exceptions);
    if (value) *value = passed;
    weft__leave(self);
    return weft__likely(found == WEFT__COROUTINE_SUSPENDED) ? 0 : refuse(found);
}

/* Names something that the coroutine has begun on this task and not ended, or returns NULL. Such a
 * thing forbids a yield, since another task may resume the coroutine. */
static inline const char *yield_blocker(const weft_task *self, const weft__resume_frame *frame) {
    weft__depths now = weft__depths_of(self);
    if (self->barrier.record) return self->barrier.what;
    if (self->head.newest || weft__relaxed_load(&self->jobs.open) > frame->open_jobs)
        return "a fork or a team's region";
    if (now.pins != frame->depths.pins) return "a pin or a managed cfunction";
    if (now.shields != frame->depths.shields) return "a cancellation shield";
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        if (now.scopes[index] != frame->depths.scopes[index]) return weft__scope_kinds[index]->name;
    return now.critical != frame->depths.critical ? "a critical section" : NULL;
}

/* There is no weft__enter here, because the resume's weft__enter lasts while the coroutine runs. */
int weft_coroutine_yield(void **value) {
    weft_task *self = weft__task_self();
    const weft__resume_frame *frame = self ? self->host.resume : NULL;
    if (!frame) return weft_fail(WEFT_EINVAL, "only a coroutine can yield");
    const char *blocker = yield_blocker(self, frame);
    if (weft__unlikely(blocker))
        return weft_fail(WEFT_EBUSY, "a coroutine cannot yield inside %s", blocker);

    weft_coroutine *coroutine = frame->coroutine;
    weft__check(coroutine->state == WEFT__COROUTINE_RUNNING && self->stack == coroutine->stack);
    void *passed = value ? *value : NULL;
    weft__exceptions exceptions = weft__exceptions_take(self->thread);
    weft__critical_begin(self->thread);
    coroutine->value = passed;
    weft__stack_switch(self->stack, frame->resumer, weft__switch_within);
    passed = coroutine->value;
    coroutine->value = NULL;
    weft__thread *thread = weft__thread_self();
    weft__critical_end(thread);
    weft__exceptions_put_back(thread, exceptions);
    if (value) *value = passed;
    return 0;
}

bool weft_coroutine_finished(const weft_coroutine *coroutine) {
    return !coroutine || coroutine->state == WEFT__COROUTINE_FINISHED;
}

int weft_coroutine_close(weft_coroutine *coroutine) {
    if (!coroutine) return 0;
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__critical_begin(self->thread);
    uint32_t found = claim(coroutine, WEFT__COROUTINE_FINISHED);
    if (found == WEFT__COROUTINE_SUSPENDED) {
        weft__coroutine_drop_stack(self->thread, coroutine);
        coroutine->value = NULL;
    }
    weft__critical_end(self->thread);
    weft__leave(self);
    return found == WEFT__COROUTINE_RUNNING ? refuse(found) : 0;
}

/* ---- fork(). ----
 *
 * A task that calls fork() becomes its thread's own task in the child process, and so gains a pin.
 * Its resume frames must count that pin too, or the pin would forbid its coroutines to yield. */

static bool gains_pin; /* one fork() runs its handlers at a time */

static void note_forking_task(void) {
    const weft_task *self = weft__task_self();
    gains_pin = self && self != self->thread->own;
}

static void count_gained_pin(void) {
    if (!gains_pin) return;
    for (weft__resume_frame *each = weft__task_self()->host.resume; each; each = each->outer)
        each->depths.pins++;
}

WEFT__ATFORK(.before = note_forking_task, .child = count_gained_pin)
