/* Frames on x86-64. */
#include "base/unwind/frame.h"

const weft__frame_layout weft__frames = {
    .sp_register = 7, .fp_register = 6, .record_is_on_top = true};

uintptr_t weft__frame_strip(uintptr_t address) { return address; }
