/* Hearing of faults, such as a use of a bad address, on the thread that made them. */
#pragma once
#include "base/os/registers.h"

typedef struct weft__fault_handlers {
    /* Sees each memory fault first. It ends the process if the fault is Weft's, such as a stack
     * overflow, and otherwise returns. The fault then goes to the host's handler. stack_pointer is
     * NULL if the host has one, so that a guess from it cannot take a fault from the host. */
    void (*claim)(const char *address, const char *stack_pointer);

    /* Sees a fault that nobody handles, just before it ends the process. name is like "SEGV". */
    void (*report)(const char *name, const void *address, weft__frame frame);
} weft__fault_handlers;

/* Call it once. */
void weft__os_watch_faults(weft__fault_handlers handlers);
