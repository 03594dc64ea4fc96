/* Frames on AArch64. */
#include "base/unwind/frame.h"

const weft__frame_layout weft__frames = {.sp_register = 31, .fp_register = 29};

/* `hint 7` is xpaclri, which a processor without pointer authentication ignores. */
uintptr_t weft__frame_strip(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}
