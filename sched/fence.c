/* Noticing a forbidden jump after the event, by where the stack pointer is. */
#include "sched/fence.h"
#include "base/crash.h"
#include "base/sanitizer.h"
#include "sched/host_stack.h"
#include "sched/thread.h"

static _Noreturn void report(const weft_task *self, const char *what) {
    weft__crash("a longjmp or an exception has escaped from %s, in task \"%s\" (%p)", what,
                self->name, (const void *)self);
}

/* Any other stack may be one that the host has switched to, and need not have registered. */
WEFT__UNSANITIZED static bool is_on_a_threads_stack(const char *here) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (here >= thread->stack.low && here <= thread->stack.high) return true;
    return false;
}

/* It reads a frame that may be dead. */
WEFT__UNSANITIZED __attribute__((noinline)) void weft__fences_verify(const weft_task *self) {
    const char *here = weft__cpu_stack_pointer();
    const weft__fence *fence = self->fence.record;
    if (!weft__stack_contains(self->stack, here)) {
        /* A plain thread may call in from any stack. */
        if (self->stack != &self->thread->stack && !self->followed && !weft__host_stacks_exist() &&
            (self->nest || is_on_a_threads_stack(here)))
            report(self, self->nest ? "a coroutine" : "a task");
    } else if (weft__stack_contains(self->stack, (const char *)fence)) {
        if ((const char *)fence < here || fence->intact != fence) report(self, self->fence.what);
    }
}
