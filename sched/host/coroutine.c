/* Resuming and yielding. A running coroutine's stack takes the place of its task's, so waiting
 * needs to know nothing of it. Each switch begins a critical section that the other side ends. */
#include "sched/host/coroutine.h"
#include "sched/host/resume_frame.h"
#include "sched/run/switch.h"
#include "sched/thread/exception.h"
#include <weft/error.h>

/* Out of line, so that a finished coroutine leaves no pointer in the frame that outlives it. */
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

/* The entry function of a coroutine's stack. It runs in a critical section, and returns when the
 * stack has a new user. */
static void run_to_end(weft_task *self) {
    self = run_function(self);
    weft__stack_switch(self->stack, self->host.resume->resumer, weft__switch_within);
}

weft__stack *weft__coroutine_take_stack(weft__thread *thread, weft_coroutine *coroutine,
                                        size_t size) {
    weft__stack *stack = weft__switch_reserve(thread, size);
    if (!stack) return NULL;
    stack->entry = run_to_end;
    coroutine->stack = stack;
    atomic_signal_fence(memory_order_seq_cst); /* another thread may fork() between the two */
    stack->coroutine = coroutine;
    return stack;
}

static void give_back_stack(weft__thread *thread, weft_coroutine *coroutine) {
    weft__stack *stack = coroutine->stack;
    stack->coroutine = NULL;
    atomic_signal_fence(memory_order_seq_cst); /* a fork may come between the two */
    coroutine->stack = NULL;
    stack->entry = NULL;
    weft__stack_release(&thread->stack_cache, stack);
}

void weft__coroutine_drop_stack(weft__thread *thread, weft_coroutine *coroutine) {
    if (!coroutine->fn) weft__switch_restart(coroutine->stack);
    give_back_stack(thread, coroutine);
}

/* In a critical section. Returns the state that it found. */
static uint32_t claim(weft_coroutine *coroutine, uint32_t state) {
    uint32_t found = WEFT__COROUTINE_SUSPENDED;
    atomic_compare_exchange_strong(&coroutine->state, &found, state);
    return found;
}

static int refuse(uint32_t state) {
    return state == WEFT__COROUTINE_RUNNING ? weft_fail(WEFT_EBUSY, "the coroutine is running")
                                            : weft_fail(WEFT_ECLOSED, "the coroutine has finished");
}

/* In a critical section, which may be another thread's by the time that it returns. */
static inline void *visit(weft_task *self, weft_coroutine *coroutine, void *value) {
    if (self->jobs.forks_shared < coroutine->forks) self->jobs.forks_shared = coroutine->forks;
    weft__resume_frame nest = {self->host.resume,
                               coroutine,
                               self->stack,
                               false,
                               self->barrier,
                               weft__depths_of(self),
                               self->jobs.forks_shared,
                               weft__relaxed_load(&self->jobs.open)};
    if (!coroutine->fn) coroutine->value = value;
    self->host.resume = &nest;
    self->barrier.record = NULL;
    self->stack = coroutine->stack;
    weft__stack_switch(nest.resumer, self->stack, weft__switch_within);
    self->stack = nest.resumer;
    self->barrier = nest.barrier;
    self->host.resume = nest.outer;

    value = coroutine->value;
    coroutine->value = NULL;
    coroutine->forks = self->jobs.forks_shared;
    if (nest.has_returned) give_back_stack(self->thread, coroutine);
    /* Release pairs with claim. */
    atomic_store_explicit(&coroutine->state,
                          nest.has_returned ? WEFT__COROUTINE_FINISHED : WEFT__COROUTINE_SUSPENDED,
                          memory_order_release);
    return value;
}

int weft_coroutine_resume(weft_coroutine *coroutine, void **value) {
    if (!coroutine) return weft_fail(WEFT_EINVAL, "there is no coroutine to resume");
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__forks_mark(self);
    void *passed = value ? *value : NULL;
    weft__exceptions exceptions = weft__exceptions_take(self->thread);
    weft__critical_begin(self->thread);
    uint32_t found = claim(coroutine, WEFT__COROUTINE_RUNNING);
    if (weft__likely(found == WEFT__COROUTINE_SUSPENDED)) passed = visit(self, coroutine, passed);
    weft__critical_end(self->thread);
    weft__exceptions_put_back(self->thread, exceptions);
    if (value) *value = passed;
    weft__leave(self);
    return weft__likely(found == WEFT__COROUTINE_SUSPENDED) ? 0 : refuse(found);
}

/* What the coroutine has begun on this task and not ended, or NULL. */
static inline const char *tie_of(const weft_task *self, const weft__resume_frame *nest) {
    weft__depths now = weft__depths_of(self);
    if (self->barrier.record) return self->barrier.what;
    if (self->head.newest || weft__relaxed_load(&self->jobs.open) > nest->open_jobs)
        return "a fork";
    if (now.pins != nest->depths.pins) return "a pin or a managed cfunction";
    if (now.shields != nest->depths.shields) return "a cancellation shield";
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        if (now.scopes[index] != nest->depths.scopes[index]) return weft__scope_kinds[index]->name;
    return now.critical != nest->depths.critical ? "a critical section" : NULL;
}

/* It does not enter: the resume has, for as long as the coroutine runs. */
int weft_coroutine_yield(void **value) {
    weft_task *self = weft__task_self();
    const weft__resume_frame *nest = self ? self->host.resume : NULL;
    if (!nest) return weft_fail(WEFT_EINVAL, "only a coroutine can yield");
    const char *tie = tie_of(self, nest);
    if (weft__unlikely(tie))
        return weft_fail(WEFT_EBUSY, "a coroutine cannot yield inside %s", tie);

    weft_coroutine *coroutine = nest->coroutine;
    void *passed = value ? *value : NULL;
    weft__exceptions exceptions = weft__exceptions_take(self->thread);
    weft__critical_begin(self->thread);
    coroutine->value = passed;
    weft__stack_switch(self->stack, nest->resumer, weft__switch_within);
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

/* ---- A task that calls fork() becomes its thread's own task in the child, and so gains a pin.
 * That pin must not count as one that its running coroutines have taken. ---- */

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
