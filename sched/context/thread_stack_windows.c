/* Threads' own stacks on Windows, where each is one reservation whose size never changes. */
#include "base/os/stack_windows.h"
#include "sched/context/thread_stack.h"

int weft__thread_stack_adopt(weft__stack *own) {
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    *own = (weft__stack){.low = (char *)low, .high = (char *)high};
    return 0;
}

bool weft__stack_reaches(const weft__stack *stack, const char *address) {
    return weft__stack_contains(stack, address);
}

bool weft__stack_extend(weft__stack *stack, const char *address) {
    return weft__stack_contains(stack, address);
}

const char *weft__stack_lowest_used(const weft__stack *stack) {
    return weft__stack_committed(stack->low, stack->high);
}

/* The system reports the overflow of a thread's stack a few pages above its end. A pooled stack's
 * `low` allows for that already. */
char *weft__stack_limit(const weft__stack *stack) {
    enum { KEPT_BY_SYSTEM = 16 << 10 };
    return stack->low == weft__stack_reservation() ? stack->low + KEPT_BY_SYSTEM : stack->low;
}
