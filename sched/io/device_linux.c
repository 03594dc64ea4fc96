/* device.h on Linux, where the poller can watch any device. A pipe is tried with a non-blocking
 * call, where the kernel has one. Anything else gets a test for readiness, and then a blocking
 * call. */
#include "sched/io/descriptor_linux.h"
#include "sched/io/descriptor_lock.h"
#include "sched/io/device.h"
#include "sched/io/poller.h"
#include <errno.h>

int weft__device_try(weft__transfer *transfer, const weft__identity *file, ptrdiff_t *transferred,
                     uint64_t deadline) {
    if (file->kind == WEFT__PIPE) {
        *transferred = weft__descriptor_try_pipe(transfer);
        if (*transferred != -EOPNOTSUPP) return weft__error_of(*transferred);
    }
    return weft__try_when_ready(weft__descriptor_transfer, transfer, file, transferred, deadline);
}

int weft__device_wait(int descriptor, unsigned events, uint64_t deadline) {
    return weft__poller_wait(descriptor, events, deadline);
}
