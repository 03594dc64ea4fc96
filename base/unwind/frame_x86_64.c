/* Frames on x86-64. */
#include "base/unwind/frame.h"

const weft__frame_layout weft__frames = {
    .stack_register = 7, .base_register = 6, .record_is_on_top = true};

uintptr_t weft__frame_strip(uintptr_t address) { return address; }
