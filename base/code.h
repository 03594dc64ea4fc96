/* Executable memory that is never writable: a sealed file in memory, mapped as often as needed. */
#pragma once
#include <stddef.h>
#include <sys/types.h>

/* Its user sets the first three fields, leaves the rest zero, and brings the lock. */
typedef struct weft__code {
    const void *pattern; /* instructions, repeated to fill size */
    size_t pattern_size;
    size_t size; /* a multiple of the page size and of pattern_size */

    int descriptor;
    dev_t device;
    ino_t inode;
} weft__code;

/* Maps a copy over reserved address space. On failure it sets weft_last_error. */
int weft__code_map(weft__code *code, void *begin);
