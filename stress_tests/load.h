/* Background work for the scenarios of the life cycle: tasks and a plain thread that allocate,
 * collect, finalize, loop, spawn, wait and do I/O, and check what they get. */
#pragma once
#include "stress.h"

void stress_load_start(uint64_t seed);
void stress_load_stop(void);

/* One turn of each of those things, on the caller. */
void stress_load_once(uint64_t seed);
