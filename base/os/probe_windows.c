/* Probes on Windows, which need no resource. */
#include "base/os/probe.h"
#include <windows.h>

bool weft__probe_open(weft__probe *probe) {
    weft__probe_invalidate(probe);
    probe->trusted_end = 0;
    return true;
}

void weft__probe_close(weft__probe *probe) { (void)probe; }
void weft__probe_open_in_crash(weft__probe *probe) { weft__probe_open(probe); }

/* Touching a guard page, even through the kernel, would disarm it, and its stack could not grow. */
bool weft__probe_fill(weft__probe *probe, uintptr_t begin) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery((void *)begin, &region, sizeof region) && region.State == MEM_COMMIT &&
           !(region.Protect & (PAGE_GUARD | PAGE_NOACCESS)) &&
           ReadProcessMemory(GetCurrentProcess(), (void *)begin, probe->window,
                             sizeof probe->window, NULL);
}
