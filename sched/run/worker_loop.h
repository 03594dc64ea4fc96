/* What a worker does. */
#pragma once
#include "sched/thread/thread.h"

/* Finds and runs tasks until the cores are closed. */
void weft__run_worker(weft__thread *worker);
