/* The stack that the system gave a thread. The main thread's stack grows on demand, up to a limit
 * that the program may raise at any time. So its record covers only the range that is known to
 * belong to it, and the kernel is asked about any address below that range. */
#pragma once
#include "sched/context/stack.h"

/* Fills in `own` with the bounds of the calling thread's stack. Returns an errno. */
int weft__thread_stack_adopt(weft__stack *own);

/* Whether the address is on the stack, which may be a thread's or a pooled one. It is safe in a
 * pause. */
bool weft__stack_reaches(const weft__stack *stack, const char *address);

/* The same for the caller's own stack, outside a pause. If true, the record is widened to include
 * the address. */
bool weft__stack_extend(weft__stack *stack, const char *address);

/* The lowest mapped page of a stack. It is safe in a pause. */
const char *weft__stack_lowest_used(const weft__stack *stack);

/* The lowest address that the caller's stack may grow to under the present limit. */
char *weft__stack_limit(const weft__stack *stack);
