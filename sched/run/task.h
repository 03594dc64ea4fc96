/* Making, running and ending tasks. */
#pragma once
#include "sched/thread/thread.h"

/* In a critical section: a record with every part reset, or NULL when out of memory. */
weft_task *weft__task_new_record(weft__thread *thread, weft__task_kind kind);

/* In a critical section: a task with a reserved stack, or NULL. The caller sets fn and value. */
weft_task *weft__task_new(weft__thread *thread, weft__task_kind kind, size_t stack_size);

void weft__task_set_name(weft_task *task, const char *given);

/* A spawn in two steps, between which nothing may wait. The task starts out detached. */
int weft__task_prepare(weft_task *self, weft_task **prepared, void *(*fn)(void *), void *arg,
                       const weft_task_options *options);
void weft__task_launch(weft_task *self, weft_task *task, void *caller);

/* Starts a detached task that the host has not asked for. A worker that runs only such tasks takes
 * none of the host's signals. */
int weft__spawn_internal(void *(*fn)(void *arg), const char *name);

/* On a new task's stack: runs it to its end. It is called and returns in a critical section. */
void weft__task_run(weft_task *self);

/* On a task whose function is done: runs its hooks, its locals' destroy functions and its on_end.
 * These may wait, so a task that others join calls this before it tells them that it is done. */
void weft__task_clean_up(weft_task *self);

/* Says that the calling task, which is detached, is about to return and will not wait again, so a
 * shutdown need not refuse because of it. */
void weft__task_retire(weft_task *self);

/* In a critical section, for a task that has given up its stack or never ran. */
void weft__task_end(weft__thread *thread, weft_task *task);

/* In a child of fork(), for a finished task whose weft__task_end may have been cut short. */
void weft__task_keep_result(weft_task *finished);
