/* How the layers above run inside the scheduler's rules. */
#pragma once
#include <weft/task.h>

/* Brackets a public function that waits or touches collected objects. Entering attaches the thread,
 * leaves its blocking region if it is in one, and answers a stop of the world. It returns the
 * calling task, or NULL with weft_last_error set and *error its code. Brackets nest. */
weft_task *weft__enter(int *error);
void weft__leave(weft_task *self);

/* The bracket of a managed cfunction: the same, but pinned, and leaving also detaches the thread if
 * entering attached it. Both keep errno. */
weft_task *weft__enter_pinned(bool *attached_here);
void weft__leave_pinned(weft_task *self, bool attached_here);

/* Runs a short foreign call, such as one into a driver, where collections neither wait for it nor
 * signal it. Unlike weft_blocking it keeps the core. fn must not call Weft, except to take a
 * weft__lock, allocate a record, fail or log. Works on unattached threads, and nests. */
void weft__run_safe(void (*fn)(void *arg), void *arg);

/* Says that the calling task, which is detached, is about to return and will not wait again, so a
 * shutdown need not refuse because of it. */
void weft__task_retire(weft_task *self);
