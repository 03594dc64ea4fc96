/* Background work for the scenarios of the life cycle: tasks and a plain thread that take steps. */
#pragma once
#include "stress_tests/steps/steps.h"

/* One thread calls both. */
void stress_load_start(uint64_t seed);
void stress_load_stop(void);

/* For a scenario whose processes apart exit under load. That may fall between the end of one of the
 * load's threads and its join, which ThreadSanitizer would call a leak. LeakSanitizer would say the
 * same of what a suspended task holds, since it cannot see its frames. */
void stress_load_expect_exit(void);
