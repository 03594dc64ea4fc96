/* Probes on Linux. A probe writes the memory to a pipe and reads it back, because sandboxes and
 * emulators refuse process_vm_readv. Only a crash that cannot open a pipe tries that call. */
#include "base/os/probe.h"
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

bool weft__probe_open(weft__probe *probe) {
    weft__probe_invalidate(probe);
    probe->is_direct = false;
    probe->trusted_end = 0;
    if (pipe2(probe->channel, O_CLOEXEC | O_NONBLOCK) == 0) return true;
    probe->channel[0] = probe->channel[1] = -1;
    return false;
}

void weft__probe_close(weft__probe *probe) {
    if (probe->channel[0] < 0) return;
    close(probe->channel[0]);
    close(probe->channel[1]);
}

void weft__probe_open_in_crash(weft__probe *probe) { probe->is_direct = !weft__probe_open(probe); }

/* This function and the next make raw system calls, because a sanitizer's wrapper would itself
 * touch the memory. */
static bool copy_through_pipe(weft__probe *probe, uintptr_t begin) {
    long size = syscall(SYS_write, probe->channel[1], begin, sizeof probe->window);
    return size > 0 && read(probe->channel[0], probe->window, size) == sizeof probe->window;
}

static bool copy_directly(weft__probe *probe, uintptr_t begin) {
    struct iovec to = {probe->window, sizeof probe->window}, from = {(void *)begin, to.iov_len};
    return syscall(SYS_process_vm_readv, getpid(), &to, 1L, &from, 1L, 0L) == sizeof probe->window;
}

bool weft__probe_fill(weft__probe *probe, uintptr_t begin) {
    return probe->is_direct ? copy_directly(probe, begin) : copy_through_pipe(probe, begin);
}
