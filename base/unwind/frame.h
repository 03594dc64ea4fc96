/* What the unwinder needs to know about a processor's frames. Each processor has a file. */
#pragma once
#include "base/os/registers.h"
#include <stdbool.h>

typedef struct weft__frame_layout {
    unsigned sp_register, fp_register; /* as DWARF numbers them */

    /* A frame pointer points at a frame record: the caller's frame pointer and the return address.
     * True if the caller's stack pointer is always just above that record. */
    bool record_is_on_top;
} weft__frame_layout;

extern const weft__frame_layout weft__frames;

/* Removes any pointer-authentication code from a return address that was read from a stack. */
uintptr_t weft__frame_strip(uintptr_t address);
