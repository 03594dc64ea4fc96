/* What the unwinder needs to know about a processor's frames. Each processor has a file. */
#pragma once
#include "base/os/registers.h"
#include <stdbool.h>

typedef struct weft__frame_layout {
    unsigned stack_register, base_register; /* as DWARF numbers them */

    /* A frame pointer leads to a record of the caller's frame pointer and the return address. This
     * says that the caller's frame begins right above that record. */
    bool record_is_on_top;
} weft__frame_layout;

extern const weft__frame_layout weft__frames;

/* Takes the signature, if any, off a return address that was found on a stack. */
uintptr_t weft__frame_strip(uintptr_t address);
