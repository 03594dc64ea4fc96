/* Reading memory that may be changing, unmapped or not there at all. The kernel does the reading,
 * so a bad address is an error and not a fault. A probe belongs to one thread. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WEFT__PROBE_WINDOW = 1024 }; /* it divides a page, so a window is readable whole or not */

typedef struct weft__probe {
    int channel[2];  /* private to the platform file */
    bool is_direct;  /* likewise */
    uintptr_t begin; /* of what the window holds, or 0 */
    char window[WEFT__PROBE_WINDOW];
} weft__probe;

/* False if the process is out of descriptors. Every read then fails, and closing does nothing. */
bool weft__probe_open(weft__probe *probe);
void weft__probe_close(weft__probe *probe);

/* For a crash report. If descriptors have run out, reads use a method that needs none, but for
 * which a sandbox might kill the process. */
void weft__probe_open_in_crash(weft__probe *probe);

/* It may give what an earlier read found, until the probe is told to forget. */
bool weft__probe_read(weft__probe *probe, uintptr_t address, void *copy, size_t size);

static inline void weft__probe_invalidate(weft__probe *probe) { probe->begin = 0; }
