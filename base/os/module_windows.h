/* More of modules, for the *_windows files only. The result of weft__module_at, and a module's
 * `record`, are a weft__image. */
#pragma once
#include "base/os/module.h"
#include "base/os/path_windows.h"
#include "base/os/probe.h"
#include <stdatomic.h>

/* A file that has been loaded. The record is never freed, and serves that file's later loads. */
typedef struct weft__image {
    struct weft__image *_Atomic next;
    const char *_Atomic base; /* NULL while it is not loaded */
    _Atomic size_t size;
    char *path;
    wchar_t kernel_path[]; /* as NtOpenFile takes it */
} weft__image;

/* The headers of a module that stays loaded meanwhile. */
static inline const IMAGE_NT_HEADERS *weft__image_headers(const char *base) {
    return (const IMAGE_NT_HEADERS *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
}

/* Copies the headers of a module that may be unloaded meanwhile. Returns the address of its table
 * of sections, or 0 if they cannot be read. */
static inline uintptr_t weft__image_read_headers(weft__probe *probe, uintptr_t base,
                                                 IMAGE_NT_HEADERS *headers) {
    LONG offset;
    if (!base ||
        !weft__probe_read(probe, base + offsetof(IMAGE_DOS_HEADER, e_lfanew), &offset,
                          sizeof offset) ||
        !weft__probe_read(probe, base + offset, headers, sizeof *headers))
        return 0;
    return base + offset + offsetof(IMAGE_NT_HEADERS, OptionalHeader) +
           headers->FileHeader.SizeOfOptionalHeader;
}
