/* The host's finalizers, and the queues of those that are due. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The collecting thread holds the lock across the pause. */
void weft__finalizers_lock(void);
void weft__finalizers_unlock(void);

/* ---- In a pause, in this order. ---- */

/* Queues the objects and arguments of due and running finalizers as roots. In a full collection, it
 * also makes the old finalizers candidates again. */
void weft__finalizers_mark_due(bool full);

/* Marks from the argument of each finalizer whose object is marked, first to last or last to first.
 * True if that marked anything; the caller repeats it until it is false. */
bool weft__finalizers_trace_arguments(bool forward);

/* Marks what each unmarked object with an ordered finalizer reaches, so that the finalizers of
 * those objects wait for a later collection. */
void weft__finalizers_trace_ordered(void);

/* Makes the finalizers of unmarked objects due, and resurrects those objects and the arguments by
 * marking from them. True if the finalizer task has work. */
bool weft__finalizers_find_due(void);

/* ---- Outside pauses. ---- */

/* How many finalizers have run, on any task. */
unsigned weft__finalizers_ran(void);

/* On the finalizer task: notifies the host's queues, and runs the finalizers of the task's own
 * queue. */
void weft__finalizers_run(void);
