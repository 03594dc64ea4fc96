/* Parking, for the locks that are built on it. */
#pragma once
#include "sched/task.h"

/* weft_park_until for a task that has entered. what is for dumps. False at the deadline. */
bool weft__park(weft_task *self, const _Atomic uint32_t *address, uint32_t expected,
                const char *what, uint64_t deadline);
