/* The monitor is a periodic check on the service thread, like Go's sysmon. It has three duties:
 *
 *  - it reclaims the core of a thread that has stayed in a blocking region;
 *  - it queues a task that has stayed in the run-next slot of a busy worker;
 *  - it lends cores to pinned tasks while the threads that hold the cores are stuck in the kernel.
 *
 * Leaving these to the monitor means that a short block or a quick hand-off wakes no thread. The
 * monitor ticks only while one of the three may be needed. */
#pragma once
#include "sched/thread/thread.h"

/* Schedules a tick. Any thread may call it, after a seq_cst store of what the tick must see. */
void weft__monitor_arm(void);

/* A thread that holds a core calls these around a blocking call. The end is false if the core has
 * been reclaimed. */
void weft__monitor_block_begin(weft__thread *thread);
bool weft__monitor_block_end(weft__thread *thread);
