/* Background work for the scenarios of the life cycle: tasks and a plain thread that take steps. */
#pragma once
#include "steps/steps.h"

/* One thread calls both. */
void stress_load_start(uint64_t seed);
void stress_load_stop(void);
