/* Frames on x86-64. */
#include "base/unwind/frame.h"

const weft__frame_layout weft__frames = {.stack_register = 7,
                                         .base_register = 6,
                                         .record_is_on_top = true,
                                         .resting_size = 64,
                                         .resting_record = 48};

weft__frame weft__frame_interrupted(const ucontext_t *context) {
    const greg_t *registers = context->uc_mcontext.gregs;
    return (weft__frame){registers[REG_RIP], registers[REG_RSP], registers[REG_RBP]};
}

uintptr_t weft__frame_strip(uintptr_t address) { return address; }
