/* The registered finalizers, and those that are due. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The collector holds the lock across its pause. */
void weft__finalizers_lock(void);
void weft__finalizers_unlock(void);

/* In a pause, in this order. First marks what due finalizers hold, as roots. */
void weft__finalizers_mark_due(bool full);
/* Traces the arguments of finalizers whose objects are marked. True if that marked anything. */
bool weft__finalizers_trace_arguments(bool forward);
/* Traces what unmarked objects with ordered finalizers reach. */
void weft__finalizers_trace_ordered(void);
/* Makes the rest due, and traces what they hold. True if the finalizer task has work. */
bool weft__finalizers_find_due(void);

/* How many have run, on any task. */
unsigned weft__finalizers_ran(void);

/* On the finalizer task: notifies the host's queues, and runs those that are due for the task. */
void weft__finalizers_run(void);
