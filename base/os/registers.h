/* The registers of code that the system has interrupted. `context` is the system's own record of
 * them, which on Linux is a signal handler's third argument. Each processor has a file. */
#pragma once
#include <stdint.h>

/* The registers that lead from a frame to its caller. Each is 0 where it is not known. */
typedef struct weft__frame {
    uintptr_t code; /* inside the instruction that it is at, so a return address less one */
    uintptr_t stack;
    uintptr_t base; /* the frame pointer, which code that keeps none uses as any other register */
    uintptr_t link; /* the return address, while it is in a register */
} weft__frame;

weft__frame weft__frame_interrupted(const void *context);

/* The lowest address of its stack that may be in use, which can be below the stack pointer. */
char *weft__interrupted_stack(const void *context);
