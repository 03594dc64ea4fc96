/* Frames on AArch64. */
#include "base/unwind/frame.h"

const weft__frame_layout weft__frames = {.stack_register = 31, .base_register = 29};

/* The instruction is xpaclri, which a processor that signs nothing ignores. */
uintptr_t weft__frame_strip(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}
