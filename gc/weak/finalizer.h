/* The host's finalizers, and the queues of those that are due. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Guards the lists of queues. The collecting thread holds it across the pause. */
void weft__finalizers_lock(void);
void weft__finalizers_unlock(void);

/* ---- In a pause, in this order. Each marks all that it reaches. ---- */

/* Marks the arguments of the queues' `notify` functions. */
void weft__finalizers_mark_queues(bool full);

/* Marks the objects and arguments of due and running finalizers. */
void weft__finalizers_mark_due(bool full);

/* Marks the argument of each finalizer whose object is marked. The caller repeats this until no
 * more gets marked, or has an observer call the second function for each object as it is marked. */
void weft__finalizers_trace_arguments(void);
void weft__finalizers_queue_argument(const void *object);

/* Marks what each unmarked object with an ordered finalizer reaches, so that the finalizers of
 * those objects wait for a later collection. False if there is no such object. */
bool weft__finalizers_trace_ordered(void);

/* Makes the finalizers of unmarked objects due, and resurrects those objects and the arguments by
 * marking them. True if the finalizer task has work. */
bool weft__finalizers_find_due(bool full);

/* ---- Outside pauses. ---- */

/* After a full collection: frees the queues that no record refers to any more. */
void weft__finalizers_trim(void);

/* How many finalizers have run, on any task. */
unsigned weft__finalizers_ran(void);

/* On the finalizer task: notifies the host's queues, and runs the finalizers of the task's own
 * queue. */
void weft__finalizers_run(void);
