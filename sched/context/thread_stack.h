/* The stack that the system gave a thread. That of a process's first thread grows on demand, up to
 * a limit that the program may raise at any time. So its record covers only the part that is known
 * to be its own, and an address further down is checked with the kernel. */
#pragma once
#include "sched/context/stack.h"

/* Describes the calling thread's own stack. Returns an errno. */
int weft__thread_stack_adopt(weft__stack *own);

/* Whether the address is on the stack, which may be any kind. It may be used in a pause. */
bool weft__stack_reaches(const weft__stack *stack, const char *address);

/* The same for the caller's own stack, outside a pause. Its record then covers the address. */
bool weft__stack_extend(weft__stack *stack, const char *address);

/* The lowest page of any stack that is mapped. It may be used in a pause. */
const char *weft__stack_lowest_used(const weft__stack *stack);

/* The lowest address that the caller's stack may use, as things are now. */
char *weft__stack_limit(const weft__stack *stack);
