/* The task that runs due finalizers and cleaners. It exists only while it has work. */
#pragma once
#include <weft/task.h>

/* In a pause that has found work for the task. */
void weft__finalizer_task_request_round(void);

/* After a pause, with no lock held: starts the task if it has work and is not running. */
int weft__finalizer_task_start(void);

/* Before a shutdown: waits up to a second for the task to end. */
void weft__finalizer_task_drain(void);

/* For an allocation that finds no room: waits up to a second for due finalizers and cleaners to
 * run. The caller stays on its thread. */
void weft__finalizer_task_await(weft_task *self);

/* Take the count of ended rounds before a collection, and pass it to the second function
 * afterwards. True means that the task had work in between, so another collection may free more. */
uint32_t weft__finalizer_task_ended(void);
bool weft__finalizer_task_behind(uint32_t ended);

/* Back-pressure, after a collection that allocation triggered. If the finalizers of an earlier
 * collection have not all run, waits on the same thread for as long as they make progress. */
void weft__finalizer_task_keep_up(weft_task *self);
