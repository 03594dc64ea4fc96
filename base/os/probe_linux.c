/* Memory is passed through a pipe, since sandboxes and emulators refuse process_vm_readv. */
#include "base/os/probe.h"
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool weft__probe_open(weft__probe *probe) {
    weft__probe_invalidate(probe);
    if (pipe2(probe->ends, O_CLOEXEC | O_NONBLOCK) == 0) return true;
    probe->ends[0] = probe->ends[1] = -1;
    return false;
}

void weft__probe_close(weft__probe *probe) {
    if (probe->ends[0] < 0) return;
    close(probe->ends[0]);
    close(probe->ends[1]);
}

/* A sanitizer's `write` would itself look at the memory. */
static bool fill(weft__probe *probe, uintptr_t begin) {
    long size = syscall(SYS_write, probe->ends[1], begin, sizeof probe->window);
    bool whole = size > 0 && read(probe->ends[0], probe->window, size) == sizeof probe->window;
    probe->begin = whole ? begin : 0;
    return whole;
}

bool weft__probe_read(weft__probe *probe, uintptr_t address, void *copy, size_t size) {
    for (char *to = copy; size > 0;) {
        size_t offset = address % WEFT__PROBE_WINDOW, part = WEFT__PROBE_WINDOW - offset;
        uintptr_t begin = address - offset;
        if (!begin || (begin != probe->begin && !fill(probe, begin))) return false;
        if (part > size) part = size;
        memcpy(to, probe->window + offset, part);
        to += part, address += part, size -= part;
    }
    return true;
}
