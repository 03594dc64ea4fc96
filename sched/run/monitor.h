/* The monitor acts on what has lasted: a blocking region loses its core, and a woken task leaves a
 * worker that stays busy. So short ones cost no wake-up. It also lends cores to pinned tasks
 * while others are stuck in the kernel with theirs. It ticks only while there are any. */
#pragma once
#include "sched/thread/thread.h"

/* From any thread, after a seq_cst store of what the monitor is to see. */
void weft__monitor_arm(void);

/* A thread with a core brackets a blocking call. Ending is false if the core was taken away. */
void weft__monitor_block_begin(weft__thread *thread);
bool weft__monitor_block_end(weft__thread *thread);
