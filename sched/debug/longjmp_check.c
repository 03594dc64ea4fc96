/* Reporting a jump out of a frame that must not be left: an exception as the unwinder meets the
 * frame, and a longjmp after the event, by where the stack pointer is. */
#include "base/runtime/crash.h"
#include "base/util/sanitizer.h"
#include "sched/host/host_stack.h"
#include "sched/thread/thread.h"
#include "sched/thread/unwind_barrier.h"
#include <stdlib.h>
#include <unwind.h>

/* ---- Exceptions. The unwinder calls the personality routine of each frame that it passes. ---- */

typedef _Unwind_Reason_Code personality(int version, _Unwind_Action actions, uint64_t language,
                                        struct _Unwind_Exception *exception,
                                        struct _Unwind_Context *frame);

personality weft__no_throw_personality; /* of weft__call_no_throw */
personality weft__stack_personality;    /* of the outermost frame of every pooled stack */

/* Failing the search for a handler makes C++ call std::terminate, which names the exception. */
static _Unwind_Reason_Code stop_unwinding(_Unwind_Action actions, const char *what) {
    bool ends_thread = actions & _UA_FORCE_UNWIND;
    weft__crash_report(ends_thread ? "pthread_exit or pthread_cancel has ended a thread inside %s"
                                   : "an exception has left %s; catch it there",
                       what);
    if (ends_thread) abort();
    return _URC_FATAL_PHASE1_ERROR;
}

_Unwind_Reason_Code weft__no_throw_personality(int version, _Unwind_Action actions,
                                               uint64_t language,
                                               struct _Unwind_Exception *exception,
                                               struct _Unwind_Context *frame) {
    (void)version, (void)language, (void)exception;
    return stop_unwinding(actions, *(const char **)_Unwind_GetCFA(frame));
}

_Unwind_Reason_Code weft__stack_personality(int version, _Unwind_Action actions, uint64_t language,
                                            struct _Unwind_Exception *exception,
                                            struct _Unwind_Context *frame) {
    (void)version, (void)language, (void)exception, (void)frame;
    const weft_task *self = weft__task_self();
    return stop_unwinding(actions, self->nest                     ? "a coroutine"
                                   : self->work.is_internal       ? "a finalizer"
                                   : self->kind == WEFT__TASK_JOB ? "a job"
                                                                  : "a task");
}

/* ---- longjmp. ---- */

static _Noreturn void report(const weft_task *self, const char *what) {
    weft__crash("a longjmp has escaped from %s, in task \"%s\" (%p)", what, self->name,
                (const void *)self);
}

/* Any other stack may be one that the host has switched to, and need not have registered. */
WEFT__UNSANITIZED static bool is_on_a_threads_stack(const char *here) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (here >= thread->stack.low && here <= thread->stack.high) return true;
    return false;
}

/* It reads a frame that may be dead. */
WEFT__UNSANITIZED __attribute__((noinline)) void weft__find_escaped_longjmp(const weft_task *self) {
    const char *here = weft__cpu_stack_pointer();
    const weft__unwind_barrier *fence = self->fence.record;
    if (!weft__stack_contains(self->stack, here)) {
        /* A plain thread may call in from any stack. */
        if (self->stack != &self->thread->stack && !self->followed && !weft__host_stacks_exist() &&
            (self->nest || is_on_a_threads_stack(here)))
            report(self, self->nest ? "a coroutine" : "a task");
    } else if (weft__stack_contains(self->stack, (const char *)fence)) {
        if ((const char *)fence < here || fence->intact != fence) report(self, self->fence.what);
    }
}
