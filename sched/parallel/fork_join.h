/* What a jump out of a task's frames needs to know about the forks in them. */
#pragma once
#include "sched/thread/task_record.h"

/* Joins the task's forks that were made since weft__forks_mark returned `mark`. */
void weft__forks_join_since(weft_task *self, uint64_t mark);

/* Whether a fork that has not been joined lies below that address of the task's stack, so in a
 * frame that has gone. It does not read the fork. */
bool weft__forks_lie_below(weft_task *self, const char *address);
