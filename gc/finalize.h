/* The registered finalizers, and those that are due. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The collector holds the lock across its pause. */
void weft__finalizers_lock(void);
void weft__finalizers_unlock(void);

/* In a pause, in this order. First marks what due finalizers hold, as roots. */
void weft__finalizers_mark_due(void);
/* Marks and traces the arguments of finalizers whose objects are alive. */
void weft__finalizers_trace_arguments(void);
/* Makes the rest due, and traces what they hold. True if there were any. */
bool weft__finalizers_find_due(void);

/* Runs those that are due as it is called, on the calling task. */
void weft__finalizers_run(void);
