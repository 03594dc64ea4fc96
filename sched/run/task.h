/* Creating, running and ending tasks. */
#pragma once
#include "sched/thread/thread.h"

/* In a critical section: a record with every part reset, or NULL when out of memory. */
weft_task *weft__task_new_record(weft__thread *thread, weft__task_kind kind);

/* In a critical section: a task with a reserved stack, or NULL. The caller sets life.fn and
 * life.value. */
weft_task *weft__task_new(weft__thread *thread, weft__task_kind kind, size_t stack_size);

void weft__task_set_name(weft_task *task, const char *given);

/* A spawn in two steps, between which the caller must not wait. The task starts out detached. */
int weft__task_prepare(weft_task *self, weft_task **prepared, void *(*fn)(void *), void *arg,
                       const weft_task_options *options);
void weft__task_launch(weft_task *self, weft_task *task, void *caller);

/* Starts a detached task of the runtime's own. A worker that runs only such tasks stays masked
 * (worker.h). */
int weft__spawn_internal(void *(*fn)(void *arg), const char *name);

/* On a new task's stack: runs it to its end. It is called and returns in a critical section. */
void weft__task_run(weft_task *self);

/* On a task whose function has returned: runs its hooks, the destroy functions of its task-locals,
 * and its on_end. These may wait, so a thief calls this before it tells its owner that it is done.
 * A second call does nothing. */
void weft__task_clean_up(weft_task *self);

/* Declares that the calling task, which is detached, is about to return and will not wait again.
 * weft_shutdown then does not count it as unfinished. */
void weft__task_retire(weft_task *self);

/* In a critical section, for a task that has left its stack or never ran: wakes its waiter, or
 * frees the record if it is detached. */
void weft__task_end(weft__thread *thread, weft_task *task);

/* In a child of fork(), for a finished task whose weft__task_end may have been cut short. */
void weft__task_keep_result(weft_task *finished);
