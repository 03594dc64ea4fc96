/* A task that stops goes straight to the next one in its worker's queues, and back to the worker's
 * own stack only if there is none. A finished task's stack runs a new task with no switch at all.
 * Whatever cannot be done while a stack is in use is left for `arrive`, on the other side. */
#include "sched/run/switch.h"
#include "base/runtime/check.h"
#include "sched/run/core.h"
#include "sched/run/queue.h"
#include "sched/run/suspend.h"
#include "sched/run/task.h"
#include "sched/run/timeline.h"
#include "sched/thread/world.h"

static void run_tasks(void);

static inline void assign(weft__thread *worker, weft_task *task) {
    weft__check(!task->thread);
    weft__relaxed_store_plain(&task->thread, worker);
    task->head.heap = worker->heap;
    worker->task = task;
    weft__cause_use(&task->cause);
}

static inline void assign_nothing(weft__thread *worker) {
    worker->task = weft__relaxed_load(&worker->own);
    weft__cause_use(NULL);
}

static inline void arrive(weft__thread *worker) {
    if (worker->handover.spent_stack) {
        weft__stack_release(&worker->stack_cache, worker->handover.spent_stack);
        worker->handover.spent_stack = NULL;
    }
    weft_task *task = worker->handover.suspended;
    if (!task) return;
    worker->handover.suspended = NULL;
    weft__relaxed_store_plain(&task->thread, NULL);
    weft__queue_count_interactive(task, -1);
    if (weft__unlikely(!weft__suspend_commit(task))) weft__queue_push_run_next(worker, task);
}

/* A task that can run at once, or NULL. Other work is left in `carried` for the worker. A hidden
 * worker goes back to its loop, which reveals it before it runs a task of the host's. */
static inline weft_task *take_next(weft__thread *worker) {
    if (weft__unlikely(weft__core_wanted() || weft__relaxed_load(&worker->mailbox) ||
                       worker->worker.is_hidden))
        return NULL;
    weft__runnable *work = weft__queue_take(worker);
    if (work && !work->is_offer) return weft__container(work, weft_task, work);
    worker->handover.work = work;
    return NULL;
}

/* To the worker's own stack if next is NULL. */
static inline void go(weft__thread *worker, weft__stack *from, weft_task *next) {
    if (weft__tracing()) weft__timeline_switch(worker, next);
    if (next) {
        if (next->life.fn)
            next->stack = weft__stack_warm(&worker->stack_cache, next->stack, run_tasks);
        assign(worker, next);
    } else {
        assign_nothing(worker);
    }
    weft__chaos();
    weft__stack_switch(from, next ? next->stack : &worker->stack, weft__switch);
}

static bool can_take_over(const weft__stack *stack, const weft_task *next) {
    return next && next->life.fn && next->stack->rank == stack->rank &&
           !weft__stack_is_too_narrow(stack);
}

/* Out of line, like weft__task_run, so that nothing is left in the frame that outlives the task. */
__attribute__((noinline)) static void pass_on(weft_task *self) {
    weft__thread *worker = self->thread;
    if (weft__tracing()) weft__timeline_task_ends(worker);
    weft__stack *stack = self->stack;
    self->stack = NULL;
    weft__relaxed_store_plain(&self->thread, NULL);
    assign_nothing(worker);
    weft__queue_count_interactive(self, -1);
    weft__task_end(worker, self);

    weft_task *next = take_next(worker);
    if (can_take_over(stack, next)) {
        weft__stack_release(&worker->stack_cache, next->stack);
        next->stack = stack;
        assign(worker, next);
    } else {
        worker->handover.spent_stack = stack;
        go(worker, stack, next);
    }
}

/* The outermost frame of every pooled stack. */
static void run_tasks(void) {
    weft__stack_entered(weft__thread_self()->task->stack);
    for (;;) {
        weft__thread *worker = weft__thread_self();
        weft_task *self = worker->task;
        if (self->stack->entry) {
            self->stack->entry(self);
        } else {
            arrive(worker);
            weft__task_run(self);
            pass_on(self);
        }
    }
}

weft__stack *weft__switch_reserve(weft__thread *thread, size_t size) {
    weft__stack *stack = weft__stack_reserve(&thread->stack_cache, size);
    return stack ? weft__stack_warm(&thread->stack_cache, stack, run_tasks) : NULL;
}

void weft__switch_restart(weft__stack *stack) { weft__stack_restart(stack, run_tasks); }

weft__runnable *weft__switch_in(weft__thread *worker, weft_task *task) {
    worker->handover.work = NULL;
    go(worker, &worker->stack, task);
    arrive(worker);
    return worker->handover.work;
}

void weft__switch_suspend(weft_task *self) {
    weft__thread *worker = self->thread;
    worker->handover.suspended = self;
    go(worker, self->stack, take_next(worker));
    arrive(self->thread);
}

void weft__switch_yield(weft_task *self) {
    self->thread->handover.yielded = self;
    go(self->thread, self->stack, NULL);
    arrive(self->thread);
}
