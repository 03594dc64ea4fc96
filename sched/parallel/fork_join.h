/* What weft_state_restore needs from fork-join, when a longjmp leaves frames that have forks in
 * them. */
#pragma once
#include "sched/thread/task_record.h"

/* Joins, newest first, the forks that the task has made since weft__forks_mark returned `mark`. */
void weft__forks_join_since(weft_task *self, uint64_t mark);

/* Whether an unjoined fork lies below `address` on the task's stack, which means in a frame that a
 * jump has already left. The fork's memory may have been overwritten, and is not read. */
bool weft__forks_lie_below(weft_task *self, const char *address);
