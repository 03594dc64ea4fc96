/* Handling hardware faults: bad memory accesses, illegal instructions and arithmetic traps. The
 * handlers run on the faulting thread, and must be able to run when its stack has overflowed. A
 * signal that another process sends is not a fault, and reaches neither handler. */
#pragma once
#include "base/os/registers.h"

typedef struct weft__fault_handlers {
    /* Called for each bad memory access, before any handler of the host. It ends the process if
     * Weft recognises the fault, such as a stack overflow. If it returns, the fault goes on to the
     * host's handler. stack_pointer is weft__interrupted_stack, or NULL if the host has a handler,
     * so that a guess from the stack pointer cannot take a fault away from the host. */
    void (*claim)(const char *address, const char *stack_pointer);

    /* Called for a fault that the host does not handle. When it returns, the fault must end the
     * process as it would have without Weft. `name` is the system's, such as "SIGSEGV". */
    void (*report)(const char *name, const void *address, weft__frame frame);
} weft__fault_handlers;

/* Installs the handlers for the whole process. Call it once. */
void weft__os_watch_faults(weft__fault_handlers handlers);

/* Has abort call `fn` before it ends the process, unless the host has a handler for that. */
void weft__os_watch_aborts(void (*fn)(void));
