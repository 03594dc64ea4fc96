/* A task's life: spawned, run, finished, and waited for. */
#include "sched/task.h"
#include "base/checked.h"
#include "base/options.h"
#include "sched/call.h"
#include "sched/queue.h"
#include "sched/scheduler.h"
#include "sched/suspend.h"
#include "sched/table.h"
#include "sched/world.h"
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

/* A task's `waiter` is NULL, the task that waits for it, or one of these. */
#define DETACHED ((weft_task *)1)
#define FINISHED ((weft_task *)2)

weft_task *weft__task_new(weft__thread *thread, weft__task_kind kind, size_t stack_size) {
    weft_task *task = weft__table_take(&thread->task_cache);
    if (!task) return NULL;
    task->stack = weft__stack_reserve(&thread->stack_cache, stack_size);
    if (!task->stack) {
        weft__table_give(&thread->task_cache, task);
        return NULL;
    }
    task->pins = 0;
    task->name[0] = '\0';
    task->value = NULL;
    weft__poke(&task->waiter, DETACHED);
    weft__poke(&task->kind, kind);
    return task;
}

/* Out of line, so that a finished task leaves no pointer in the frame that outlives it. */
__attribute__((noinline)) static void run_to_end(weft_task *self) {
    void *(*fn)(void *) = self->fn;
    self->fn = NULL;
    weft__cpu_set_float_modes(self->float_modes);
    weft__critical_end(self->thread);
    self->value = fn(self->value);
    if (self->locals) weft__locals_destroy(self);
    if (self->cause.text || self->cause.code) weft__cause_clear(&self->cause);
    weft__critical_begin(self->thread);
}

/* The outermost frame of every pooled stack. */
static void run_tasks(void) {
    weft__stack_entered();
    for (;;) {
        weft_task *self = weft__thread_self()->task;
        run_to_end(self);
        self->thread->left = WEFT__LEFT_FINISHED;
        weft__stack_switch(self->stack, &self->thread->stack);
    }
}

void weft__task_run(weft__thread *worker, weft_task *task) {
    weft__check(!task->thread);
    if (task->fn) task->stack = weft__stack_warm(&worker->stack_cache, task->stack, run_tasks);
    task->thread = worker;
    worker->task = task;
    weft__cause_use(&task->cause);
    weft__stack_switch(&worker->stack, task->stack);
    weft__cause_use(NULL);
    worker->task = worker->own;
    task->thread = NULL;
}

void weft__task_end(weft__thread *thread, weft_task *task) {
    weft__stack_release(&thread->stack_cache, task->stack);
    task->stack = NULL;
    weft__poke(&task->kind, WEFT__TASK_FINISHED);
    weft_task *waiter = atomic_exchange(&task->waiter, FINISHED);
    if (waiter == DETACHED)
        weft__table_give(&thread->task_cache, task);
    else if (waiter)
        weft__wake(waiter);
}

void weft__task_retire(weft_task *self) { self->kind = WEFT__TASK_JOB; }

/* Names are shown in lines of text, so they hold no control character or cut-off UTF-8 sequence. */
static void copy_name(char *name, const char *given) {
    size_t length = strnlen(given, WEFT__TASK_NAME - 1);
    while (length > 0 && (given[length] & 0xc0) == 0x80) length--;
    for (size_t at = 0; at < length; at++)
        name[at] = (char)((unsigned char)given[at] < ' ' || given[at] == 0x7f ? ' ' : given[at]);
    name[length] = '\0';
}

static int spawn(weft__thread *thread, weft_task **handle, void *(*fn)(void *), void *arg,
                 const weft_task_options *options) {
    size_t stack_size = weft__peek(&weft__stack_size.value);
    weft__critical_begin(thread);
    weft_task *task = weft__task_new(thread, WEFT__TASK_SPAWNED, stack_size);
    if (task) {
        task->fn = fn;
        task->value = arg;
    }
    weft__critical_end(thread);
    if (!task)
        return weft_fail(WEFT_ENOMEM,
                         "no stack of %zu KiB for another task: the process is out of address "
                         "space, or of mappings (vm.max_map_count)",
                         stack_size >> 10);
    task->float_modes = weft__cpu_float_modes();
    if (options->name) copy_name(task->name, options->name);

    task->kind = WEFT__TASK_SPAWNED; /* again, as seq_cst, so that a shutdown cannot miss it */
    int error = weft__part_start(&weft__scheduler);
    if (handle && !error) {
        weft__poke(&task->waiter, NULL);
        *handle = task;
    }
    weft__critical_begin(thread);
    if (error)
        weft__task_end(thread, task);
    else
        weft__queue_push(thread, &task->work);
    weft__critical_end(thread);
    return error;
}

int weft_spawn_with(weft_task **task, void *(*fn)(void *arg), void *arg,
                    const weft_task_options *options) {
    if (!fn) return weft_fail(WEFT_EINVAL, "a task needs a function");
    weft_task_options known = {0};
    int error =
        options ? weft__options_read(&known, sizeof known, options, "weft_task_options") : 0;
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return error;
    error = spawn(self->thread, task, fn, arg, &known);
    weft__leave(self);
    return error;
}

int weft_spawn(weft_task **task, void *(*fn)(void *arg), void *arg) {
    return weft_spawn_with(task, fn, arg, NULL);
}

static int await(weft_task *self, weft_task *task, uint64_t deadline) {
    if (task == self) return weft_fail(WEFT_EINVAL, "a task cannot wait for itself");
    weft_task *waiter = task->waiter;
    if (!waiter && atomic_compare_exchange_strong(&task->waiter, &waiter, self)) waiter = self;
    if (waiter == DETACHED || weft__peek(&task->kind) == WEFT__TASK_FREE)
        return weft_fail(WEFT_EINVAL, "the task's handle has already been released");
    if (waiter != self && waiter != FINISHED)
        return weft_fail(WEFT_EBUSY, "another task is already waiting for this one");
    while (task->waiter != FINISHED)
        if (!weft__suspend(self, "task", task, deadline) &&
            atomic_compare_exchange_strong(&task->waiter, &waiter, NULL))
            return weft_fail(WEFT_ETIMEDOUT, "the task had not finished by the deadline");
    return 0;
}

int weft_wait_until(weft_task *task, void **result, uint64_t deadline) {
    if (!task) return weft_fail(WEFT_EINVAL, "there is no task to wait for");
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    error = await(self, task, deadline);
    if (!error) {
        if (result) *result = task->value;
        weft__critical_begin(self->thread);
        weft__table_give(&self->thread->task_cache, task);
        weft__critical_end(self->thread);
    }
    weft__leave(self);
    return error;
}

int weft_wait(weft_task *task, void **result) {
    return weft_wait_until(task, result, WEFT_FOREVER);
}

void weft_detach(weft_task *task) {
    if (!task || atomic_exchange(&task->waiter, DETACHED) != FINISHED) return;
    if (task->kind == WEFT__TASK_FREE) return;
    weft__thread *thread = weft__critical_begin_any();
    weft__table_give(thread ? &thread->task_cache : NULL, task);
    weft__critical_end_any(thread);
}
