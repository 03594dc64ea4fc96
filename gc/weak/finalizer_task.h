/* The task that runs finalizers and releases cleaners. It exists only while some are due. */
#pragma once
#include <weft/task.h>

/* In a pause that has made some due. */
void weft__finalizer_task_note(void);

/* After a pause, with no lock held: starts the task if it is needed. */
int weft__finalizer_task_start(void);

/* Gives it a second to end, before a shutdown. */
void weft__finalizer_task_drain(void);

/* For an allocation that finds no room: gives due finalizers a second to run. The caller stays on
 * its thread. */
void weft__finalizer_task_await(weft_task *self);

/* Whether any have been due since the first of these was called. Their objects are not yet free. */
uint32_t weft__finalizer_task_ended(void);
bool weft__finalizer_task_behind(uint32_t ended);

/* After a collection that allocation has brought. If an earlier one's finalizers have not all run,
 * it waits in the same way, for as long as they keep running. */
void weft__finalizer_task_keep_up(weft_task *self);
