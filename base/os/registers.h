/* What a signal handler can learn of the code that it interrupted. Each processor has a file. */
#pragma once
#include <ucontext.h>

/* The lowest address of its stack that may be in use, which can be below the stack pointer. */
char *weft__interrupted_stack(const ucontext_t *context);
