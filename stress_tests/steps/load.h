/* Background work for the scenarios of the life cycle: tasks and a plain thread that take steps. */
#pragma once
#include "stress_tests/steps/steps.h"

/* The same thread must start and stop the load. */
void stress_load_start(uint64_t seed);
void stress_load_stop(void);

/* Starts a load that the end of the process will cut off. */
void stress_load_start_until_exit(uint64_t seed);

/* Turns off the sanitizers' leak reports in processes from stress_apart that exit under load. Such
 * a process may exit after a thread has ended but before it is joined, which ThreadSanitizer calls
 * a leak. LeakSanitizer would report memory that only a suspended task points to, since it cannot
 * see that task's frames. */
void stress_load_expect_exit(void);
