/* More calls on descriptors, for device_linux.c. The conventions are those of descriptor.h. */
#pragma once
#include "sched/io/descriptor.h"

/* Returns the number of bytes transferred, -EAGAIN instead of blocking, or -EOPNOTSUPP if the
 * kernel cannot avoid blocking on that descriptor. */
ptrdiff_t weft__descriptor_try_pipe(const weft__transfer *transfer);

/* For weft__file_run; the argument is a weft__transfer. It may block, but rarely does when the
 * descriptor is ready. */
ptrdiff_t weft__descriptor_transfer(void *transfer);
