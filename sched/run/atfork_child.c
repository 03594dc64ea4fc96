/* What a fork of the process does to tasks. The one that forks survives, and the others are lost.
 * Their stacks stay as they were, but are no longer roots. */
#include "sched/run/attach.h"
#include "sched/run/task.h"
#include "sched/thread/task_table.h"
#include "sched/thread/thread.h"
#include <stdlib.h>

/* So that no thief is half-way through taking one of the caller's jobs. */
static void lock_jobs(void) {
    weft_task *self = weft__task_self();
    if (self) weft__spin_lock(&self->jobs.lock);
}

static void unlock_jobs(void) {
    weft_task *self = weft__task_self();
    if (self) weft__spin_unlock(&self->jobs.lock);
}

/* What other threads do to a record, even a free one. Most need no write, and so no copy. */
static void cut_ties(weft_task *task) {
    if (task->jobs.is_offered) task->jobs.is_offered = false;
    if (task->cancel.is_undelivered) task->cancel.is_undelivered = false;
    if (weft__spin_is_held(&task->jobs.lock)) weft__spin_unlock(&task->jobs.lock);
    if (weft__spin_is_held(&task->tree.lock)) weft__spin_unlock(&task->tree.lock);
    if (task->tree.children.first || task->tree.children.last)
        task->tree.children = (weft__list){0};
}

static void lose(weft_task *task) {
    task->kind = WEFT__TASK_LOST;
    task->jobs.open = 0;
    task->wait.state = 0; /* so that no wake-up makes it run */
}

static void end_process(void *unused) {
    (void)unused;
    exit(0);
}

/* A task stands in for main. It becomes the own task of a plain thread, so the child needs no
 * scheduler until it spawns. */
static void survive(weft_task *self) {
    self->work.is_interactive = false;
    self->cancel.parent = NULL;
    self->cancel.is_linked = self->cancel.may_wait = false;
    if (self == self->thread->own) return;
    self->thread->own = self;
    self->calls.pins++;
    self->life.on_end = end_process;
}

static void settle(weft_task *task) {
    cut_ties(task);
    weft__task_kind kind = task->kind;
    switch (kind) {
    case WEFT__TASK_FREE:
    case WEFT__TASK_LOST:
    case WEFT__TASK_GROUP: break;
    case WEFT__TASK_FINISHED: weft__task_keep_result(task); break;
    default: task == weft__task_self() ? survive(task) : lose(task);
    }
}

/* A worker goes on as a plain thread, with no core. */
static void carry_on_alone(weft__thread *thread) {
    weft__thread_note_identity(thread);
    thread->is_worker = thread->worker.is_locked = false;
    thread->core.is_held = thread->monitor.is_in_region = false;
    thread->monitor.blocked_at = 0;
    thread->run_next.task = NULL;
    thread->core.parker = 0;
}

static void settle_thread(weft__thread *thread) {
    weft__deque_reset(&thread->deque);
    thread->world.interrupts = thread->sample.state =
        0; /* a dump may have been at any record, even a free one */
    if (thread == weft__thread_self())
        carry_on_alone(thread);
    else if (thread->in_use)
        weft__thread_forget(thread);
}

static void settle_all(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        settle_thread(thread);
    for (weft__slab *slab = weft__slabs(); slab; slab = slab->next)
        for (int index = 0; index < WEFT__SLAB_TASKS; index++) settle(&slab->tasks[index]);
}

void weft__atfork_child_register(void) {
    static weft__atfork_handlers handlers = {
        .before = lock_jobs, .after = unlock_jobs, .child = settle_all};
    weft__atfork_register(&handlers);
}
