/* The host's hooks on tasks and workers (weft_task_add_hooks). None is called in a critical
 * section. */
#pragma once
#include "sched/thread/thread.h"

/* How many sets of hooks there are. A task keeps the number that it started with. */
extern _Atomic uint8_t weft__task_hook_count;

void weft__task_hooks_in(weft_task *self);
void weft__task_hooks_out(weft_task *self);

/* On the task: before its function, and before its task-locals are destroyed. A second call of
 * either does nothing. */
static inline void weft__task_hooks_begin(weft_task *self) {
    if (self->hook_sets) return;
    self->hook_sets = weft__task_hook_count;
    if (weft__unlikely(self->hook_sets)) weft__task_hooks_in(self);
}

static inline void weft__task_hooks_finish(weft_task *self) {
    if (weft__unlikely(self->hook_sets)) weft__task_hooks_out(self);
    self->hook_sets = 0;
}

/* On the worker. Starting calls the worker_start hooks that have not yet run on it. */
void weft__worker_hooks_start(weft__thread *worker);
void weft__worker_hooks_end(weft__thread *worker);
