/* The part of a probe that every system shares: its cache, and trusted memory. */
#include "base/os/probe.h"
#include "base/util/sanitizer.h"
#include "base/util/valgrind.h"
#include <string.h>

void weft__probe_open_trusted(weft__probe *probe, uintptr_t begin, uintptr_t end) {
    probe->trusted_begin = begin;
    probe->trusted_end = end;
}

/* The source is volatile so that the compiler makes no call to memcpy, which sanitizers check. */
WEFT__UNSANITIZED static bool read_trusted(const weft__probe *probe, uintptr_t address, char *copy,
                                           size_t size) {
    if (address < probe->trusted_begin || address > probe->trusted_end ||
        size > probe->trusted_end - address)
        return false;
    if (size == sizeof address && address % sizeof address == 0) {
        uintptr_t word = *(const volatile uintptr_t *)address;
        memcpy(copy, &word, sizeof word);
    } else {
        for (size_t at = 0; at < size; at++) copy[at] = ((const volatile char *)address)[at];
    }
    return true;
}

bool weft__probe_read(weft__probe *probe, uintptr_t address, void *copy, size_t size) {
    WEFT__VALGRIND_QUIET;
    if (probe->trusted_end) return read_trusted(probe, address, copy, size);
    for (char *to = copy; size > 0;) {
        size_t offset = address % WEFT__PROBE_WINDOW, part = WEFT__PROBE_WINDOW - offset;
        uintptr_t begin = address - offset;
        if (begin != probe->begin)
            probe->begin = begin && weft__probe_fill(probe, begin) ? begin : 0;
        if (!probe->begin) return false;
        if (part > size) part = size;
        memcpy(to, probe->window + offset, part);
        to += part, address += part, size -= part;
    }
    return true;
}
