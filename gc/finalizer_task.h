/* The task that runs finalizers and releases ties. It exists only while some are due. */
#pragma once

/* In a pause that has made some due. */
void weft__finalizer_task_note(void);

/* After a pause, with no lock held: starts the task if it is needed. */
int weft__finalizer_task_start(void);

/* Gives it a second to end, before a shutdown. */
void weft__finalizer_task_drain(void);
