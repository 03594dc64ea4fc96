/* What a fork of the process does to tasks. The one that forks survives, and the others are lost.
 * Their stacks stay as they were, but are no longer roots. */
#include "sched/run/atfork_child.h"
#include "sched/host/resume_frame.h"
#include "sched/thread/task_table.h"
#include "sched/thread/thread.h"
#include <stdlib.h>

/* So that no thief is half-way through taking one of the caller's jobs. */
static void lock_jobs(void) {
    weft_task *self = weft__task_self();
    if (self) weft__spin_lock(&self->jobs_lock);
}

static void unlock_jobs(void) {
    weft_task *self = weft__task_self();
    if (self) weft__spin_unlock(&self->jobs_lock);
}

/* What other threads do to a record, even a free one. Most need no write, and so no copy. */
static void cut_ties(weft_task *task) {
    if (task->offered) task->offered = false;
    if (task->undelivered) task->undelivered = false;
    if (weft__spin_is_held(&task->jobs_lock)) weft__spin_unlock(&task->jobs_lock);
    if (weft__spin_is_held(&task->children_lock)) weft__spin_unlock(&task->children_lock);
    if (task->children.first || task->children.last) task->children = (weft__list){0};
}

static void lose(weft_task *task) {
    task->kind = WEFT__TASK_LOST;
    task->parallel = 0;
    task->rest = 0; /* so that no wake-up makes it run */
}

static void end_process(void *unused) {
    (void)unused;
    exit(0);
}

/* A task stands in for main. It becomes the own task of a plain thread, so the child needs no
 * scheduler until it spawns. */
static void survive(weft_task *self) {
    self->work.is_interactive = false;
    self->parent = NULL;
    self->linked = self->may_wait = false;
    if (self == self->thread->own) return;
    self->thread->own = self;
    self->pins++;
    for (weft__resume_frame *nest = self->nest; nest; nest = nest->outer) nest->depths.pins++;
    self->on_end = end_process;
}

static void settle(weft_task *task) {
    cut_ties(task);
    weft__task_kind kind = task->kind;
    switch (kind) {
    case WEFT__TASK_FREE:
    case WEFT__TASK_LOST: break;
    case WEFT__TASK_GROUP: weft__group_lose_members(task); break;
    case WEFT__TASK_FINISHED: weft__task_keep_result(task); break;
    default: task == weft__task_self() ? survive(task) : lose(task);
    }
}

static void settle_all(void) {
    for (weft__slab *slab = weft__slabs(); slab; slab = slab->next)
        for (int index = 0; index < WEFT__SLAB_TASKS; index++) settle(&slab->tasks[index]);
}

void weft__survivor_register(void) {
    static weft__atfork_handlers handlers = {
        .before = lock_jobs, .after = unlock_jobs, .child = settle_all};
    weft__atfork_register(&handlers);
}
