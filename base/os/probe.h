/* Reading the process's own memory where it may be changing or unmapped. The kernel does the
 * copying, so a bad address gives an error and not a fault. A probe belongs to one thread. It takes
 * no lock and allocates no memory. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A probe caches one aligned window of this size. The size divides the page size, so a window is
 * either wholly readable or not at all. */
enum { WEFT__PROBE_WINDOW = 1024 };

typedef struct weft__probe {
    int channel[2];                       /* private to the platform file */
    bool is_direct;                       /* likewise */
    uintptr_t trusted_begin, trusted_end; /* likewise */
    uintptr_t begin;                      /* the address that `window` was copied from, or 0 */
    char window[WEFT__PROBE_WINDOW];
} weft__probe;

/* False if the process is out of descriptors. Every read then fails, and closing does nothing. */
bool weft__probe_open(weft__probe *probe);
void weft__probe_close(weft__probe *probe);

/* For a crash report. If descriptors have run out, reads use a method that needs none, but for
 * which a sandbox might kill the process. */
void weft__probe_open_in_crash(weft__probe *probe);

/* For memory that the caller knows to stay mapped. The probe reads it directly, refuses to read
 * outside the range, and needs no closing. */
void weft__probe_open_trusted(weft__probe *probe, uintptr_t begin, uintptr_t end);

/* False if any of the bytes is unreadable. They may come from the cached window, and so be as old
 * as the last weft__probe_invalidate. */
bool weft__probe_read(weft__probe *probe, uintptr_t address, void *copy, size_t size);

/* For probe.c, from the platform file: copies the window at `begin`. False if it is unreadable. */
bool weft__probe_fill(weft__probe *probe, uintptr_t begin);

static inline void weft__probe_invalidate(weft__probe *probe) { probe->begin = 0; }
