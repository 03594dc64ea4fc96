/* The scheduler as a part of the runtime, and its settings. */
#pragma once
#include "base/runtime/subsystem.h"

/* Starting it makes its threads. Waiting, between plain threads, needs none. */
extern weft__subsystem weft__scheduler;

/* What the host's own tasks, loops and forks start. It adds to the scheduler what marking and
 * finalizers do without: the machine's topology, and the caller's signal mask for the workers. */
extern weft__subsystem weft__host_work;

extern weft__setting weft__stack_size, weft__job_stack_size, weft__pin_tasks;

/* Starts it if that would give a pause more threads. A failure only means that there are none. */
void weft__scheduler_start_helpers(void);

/* Spawned tasks that have not finished. */
int64_t weft__scheduler_count_tasks(void);

/* Gives back the memory of all pooled stacks, as the service thread does a few at a time. */
void weft__scheduler_trim_stacks(void);
