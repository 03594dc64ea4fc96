/* A task as the host's ThreadSanitizer sees it; see base/os/race.h. */
#pragma once
#include "base/os/race.h"
#include "sched/thread/task_record.h"

/* These need weft__finds_races, and run outside critical sections. */

/* On a worker: its thread-locals, errno among them, are shared by all the tasks that it runs, but
 * by only one at a time. So they are exempt. A plug-in's block appears on first use, so this is
 * called whenever a task starts or goes on. */
void weft__race_exempt_thread_locals(void);

/* On a task that is starting: orders it after its spawn or fork, and names it for reports. */
void weft__race_task_begin(weft_task *self);

/* Gives the calling task's fiber another name. */
WEFT_PRINTF(1, 2) void weft__race_name(const char *format, ...);
