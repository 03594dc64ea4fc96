/* What fork() does to tasks and threads. In the child, the task that called it goes on as if it
 * were main. All other tasks are lost: they never run again, and their stacks keep their contents
 * but are not roots. */
#include "sched/run/attach.h"
#include "sched/run/task.h"
#include "sched/thread/task_table.h"
#include "sched/thread/thread.h"
#include <stdlib.h>

/* Held across fork(), so that no thief is in the middle of taking one of the caller's jobs. */
static void lock_jobs(void) {
    weft_task *self = weft__task_self();
    if (self) weft__spin_lock(&self->jobs.lock);
}

static void unlock_jobs(void) {
    weft_task *self = weft__task_self();
    if (self) weft__spin_unlock(&self->jobs.lock);
}

/* Undoes what other threads may have been doing to a record, even to a free one. Each field is
 * tested first, because a write would make the child copy the page. */
static void reset_shared_state(weft_task *task) {
    if (task->jobs.is_offered) task->jobs.is_offered = false;
    if (task->cancel.is_undelivered) task->cancel.is_undelivered = false;
    if (weft__spin_is_held(&task->jobs.lock)) weft__spin_unlock(&task->jobs.lock);
    if (weft__spin_is_held(&task->tree.lock)) weft__spin_unlock(&task->tree.lock);
    if (task->tree.children.first || task->tree.children.last)
        task->tree.children = (weft__list){0};
}

static void mark_lost(weft_task *task) {
    task->kind = WEFT__TASK_LOST;
    task->jobs.open = 0;
    task->wait.state = 0; /* so that no wake-up makes it run */
}

static void end_process(void *unused) {
    (void)unused;
    exit(0);
}

/* The calling task becomes the own task of a plain thread, so the child needs no scheduler until it
 * spawns. The child exits when that task returns. */
static void become_main(weft_task *self) {
    self->work.is_interactive = false;
    self->cancel.parent = NULL;
    self->cancel.is_linked = self->cancel.may_wait = false;
    if (self == self->thread->own) return;
    self->thread->own = self;
    self->calls.pins++;
    self->life.on_end = end_process;
}

static void reset_task(weft_task *task) {
    reset_shared_state(task);
    weft__task_kind kind = task->kind;
    switch (kind) {
    case WEFT__TASK_FREE:
    case WEFT__TASK_LOST:
    case WEFT__TASK_GROUP: break;
    case WEFT__TASK_FINISHED: weft__task_keep_result(task); break;
    default: task == weft__task_self() ? become_main(task) : mark_lost(task);
    }
}

/* The calling thread goes on as a plain thread with no core, even if it was a worker. */
static void become_plain_thread(weft__thread *thread) {
    weft__thread_note_identity(thread);
    thread->is_worker = thread->worker.is_locked = false;
    thread->core.is_held = thread->monitor.is_in_region = false;
    thread->monitor.blocked_at = 0;
    thread->run_next.task = NULL;
    thread->core.loan = WEFT__LOAN_NONE;
    thread->core.parker = 0;
}

static void reset_thread(weft__thread *thread) {
    for (int level = 0; level < WEFT__LEVELS; level++) weft__deque_reset(&thread->deques[level]);
    /* A dump may have been sampling any record, even a free one. */
    thread->world.interrupts = thread->sample.state = 0;
    if (thread == weft__thread_self())
        become_plain_thread(thread);
    else if (thread->in_use)
        weft__thread_forget(thread);
}

static void reset_all(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        reset_thread(thread);
    weft__task_walk walk = weft__task_walk_begin(WEFT__TASKS_TOUCHED);
    for (weft_task *task; (task = weft__task_walk_next(&walk));) reset_task(task);
}

void weft__atfork_child_register(void) {
    static weft__atfork_handlers handlers = {
        .before = lock_jobs, .after = unlock_jobs, .child = reset_all};
    weft__atfork_register(&handlers);
}
