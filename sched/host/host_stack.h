/* Stacks that the host switches to by itself. The table changes only between stops of the world. */
#pragma once
#include "sched/host/scan.h"

typedef struct weft__host_stack {
    char *low, *high;
    void *const *pointer;
} weft__host_stack;

bool weft__host_stacks_exist(void);

/* A copy of the one around the address, or all zero. It waits for a pause to end. */
weft__host_stack weft__host_stack_find(const char *address);

/* In a pause. The first visits the one around a stack pointer, if any, from there up. NULL could be
 * anywhere, so for that it visits the whole of each. */
void weft__host_stack_visit(const char *pointer, weft__visitor *visit, void *arg);
void weft__host_stacks_visit(weft__visitor *visit, void *arg);
