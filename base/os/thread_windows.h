/* Threads, for the *_windows files only. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <windows.h>

/* Set when the main thread's exit hooks run. The process lives on while it has other threads. */
extern atomic_bool weft__os_main_has_exited;

/* Two of the system's locks, by their offsets in the process environment block (PEB). */
enum { WEFT__PEB_LOCK = 0x38, WEFT__LOADER_LOCK = 0x110 };

char *WINAPI RtlGetCurrentPeb(void); /* MinGW-w64 10 does not declare it */

static inline CRITICAL_SECTION *weft__system_lock(size_t offset) {
    return *(CRITICAL_SECTION **)(RtlGetCurrentPeb() + offset);
}
