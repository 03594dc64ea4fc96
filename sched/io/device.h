/* Pipes, terminals and other devices, which each system waits for in its own way. Unlike the
 * functions of descriptor.h, these may suspend the task, and return 0 or Weft's error code. */
#pragma once
#include "sched/io/descriptor.h"

/* A weft__attempt (stream.h) on anything but a socket or a regular file. */
int weft__device_try(weft__transfer *transfer, const weft__identity *file, ptrdiff_t *transferred,
                     uint64_t deadline);

/* weft__poller_wait for a descriptor of any kind. */
int weft__device_wait(int descriptor, unsigned events, uint64_t deadline);
