/* The registers of code that the system has interrupted. `context` is the system's own record of
 * them, which on Linux is a signal handler's third argument. Each processor has a file. */
#pragma once
#include <stdint.h>

/* The registers that lead from a frame to its caller. Each is 0 where it is not known. */
typedef struct weft__frame {
    uintptr_t pc; /* within the current instruction; for a caller, its return address minus one */
    uintptr_t sp;
    uintptr_t fp; /* code that keeps no frame pointer may hold anything in this register */
    uintptr_t lr; /* the return address, while it is still in the link register */
} weft__frame;

weft__frame weft__frame_interrupted(const void *context);

/* The lowest address of its stack that may be in use, which can be below the stack pointer. */
char *weft__interrupted_stack(const void *context);
