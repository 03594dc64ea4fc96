/* Stacks that the host makes and switches to by itself, such as those of its own fibers. */
#pragma once
#include "sched/host/scan.h"

typedef struct weft__host_stack {
    char *low, *high;
    void *const *pointer; /* where the host saves its stack pointer, or NULL */
} weft__host_stack;

bool weft__host_stacks_exist(void);

/* A copy of the registered stack that contains `address`, or all zero. It waits for a pause to
 * end. */
weft__host_stack weft__host_stack_find(const char *address);

/* In a pause: visits the registered stack that contains a stack pointer, if there is one, from that
 * pointer up. NULL means that the stack pointer is unknown, so the whole of every stack is
 * visited. */
void weft__host_stack_visit(const char *pointer, weft__visitor *visit, void *arg);

/* In a pause: visits every registered stack, from its saved stack pointer up if it has one. */
void weft__host_stacks_visit(weft__visitor *visit, void *arg);
