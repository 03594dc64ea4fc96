/* A frame on a stack, and what each processor's file knows about frames. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* The registers that lead to its caller. Each is 0 where it is not known. */
typedef struct weft__frame {
    uintptr_t code; /* inside the instruction that it is at, so a return address less one */
    uintptr_t stack;
    uintptr_t base; /* the frame pointer, which code that keeps none uses as any other register */
    uintptr_t link; /* the return address, while it is in a register */
} weft__frame;

typedef struct weft__frame_layout {
    unsigned stack_register, base_register; /* as DWARF numbers them */

    /* A frame pointer leads to a record of the caller's frame pointer and the return address. This
     * says that the caller's frame begins right above that. */
    bool record_is_on_top;

    /* What weft__switch leaves on a resting stack, and where in that such a record lies. */
    unsigned resting_size, resting_record;
} weft__frame_layout;

extern const weft__frame_layout weft__frames;

weft__frame weft__frame_interrupted(const ucontext_t *context);

/* Takes the signature, if any, off a return address that was found on a stack. */
uintptr_t weft__frame_strip(uintptr_t address);
