/* Task switches. A task that suspends switches directly to the next task in its worker's queues,
 * and to the worker's own stack only if there is none. When a task ends, its stack runs the next
 * new task with no switch at all.
 *
 * Two things cannot be done while a stack is in use: releasing it, and marking its task as
 * suspended, after which another worker could resume it. They are noted in the worker's `handover`,
 * and finish_switch does them on the next stack. */
#include "sched/run/switch.h"
#include "base/os/race.h"
#include "base/runtime/check.h"
#include "sched/run/core.h"
#include "sched/run/monitor.h"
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
    weft__thread_set_task(worker, task);
    weft__cause_use(&task->cause);
}

static inline void assign_nothing(weft__thread *worker) {
    weft__thread_set_task(worker, weft__relaxed_load(&worker->own));
    weft__cause_use(NULL);
}

static inline void finish_switch(weft__thread *worker) {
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

/* The next task to switch to directly, or NULL if the worker must go back to its loop. The loop
 * handles offers, messages, giving up the core, and unmasking a masked worker. */
static inline weft_task *take_next(weft__thread *worker) {
    int levels = weft__core_levels_to_keep();
    if (weft__unlikely(levels == 0 || weft__relaxed_load(&worker->mailbox) ||
                       worker->worker.is_masked))
        return NULL;
    weft__runnable *work = weft__queue_take(worker, levels);
    if (work && !work->is_offer) return weft__container(work, weft_task, work);
    worker->handover.work = work;
    return NULL;
}

/* Switches to `next`, or to the worker's own stack if `next` is NULL. */
static inline void switch_to(weft__thread *worker, weft__stack *from, weft_task *next) {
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
    return next && next->life.fn && next->stack->size_class == stack->size_class &&
           !weft__stack_is_too_narrow(stack) && !weft__finds_races();
}

/* It is not inlined, so that no pointer of the finished task stays in the frame of run_tasks, where
 * a stack scan would find it. */
__attribute__((noinline)) static void end_and_run_next(weft_task *self) {
    weft__thread *worker = self->thread;
    if (weft__tracing()) weft__timeline_task_ends(worker);
    weft__stack *stack = self->stack;
    self->stack = NULL;
    weft__relaxed_store_plain(&self->thread, NULL);
    assign_nothing(worker);
    weft__queue_count_interactive(self, -1);
    weft__task_end(worker, self);
    weft__slice_end(worker, NULL);

    weft_task *next = take_next(worker);
    if (can_take_over(stack, next)) {
        weft__stack_release(&worker->stack_cache, next->stack);
        next->stack = stack;
        assign(worker, next);
    } else {
        worker->handover.spent_stack = stack;
        switch_to(worker, stack, next);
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
            finish_switch(worker);
            weft__task_run(self);
            end_and_run_next(self);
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
    switch_to(worker, &worker->stack, task);
    finish_switch(worker);
    return worker->handover.work;
}

void weft__switch_suspend(weft_task *self) {
    weft__thread *worker = self->thread;
    worker->handover.suspended = self;
    switch_to(worker, self->stack, take_next(worker));
    finish_switch(self->thread);
}

void weft__switch_yield(weft_task *self, bool only_gives_way) {
    self->thread->handover.only_gives_way = only_gives_way;
    self->thread->handover.yielded = self;
    switch_to(self->thread, self->stack, NULL);
    finish_switch(self->thread);
}
