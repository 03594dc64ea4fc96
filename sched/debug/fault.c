/* Recognizing a stack overflow, and naming the task in a crash report. These run in a signal
 * handler, on the thread that has faulted. */
#include "sched/debug/fault.h"
#include "base/runtime/crash.h"
#include "sched/host/host_stack.h"
#include "sched/host/resume_frame.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/thread.h"
#include <stdio.h>

enum {
    LONGEST_LEAP = 8 << 20
}; /* past a stack's end: code that a usual thread's stack would hold */

/* nest is the resume of the coroutine whose stack this is, or NULL for the task's own. Frames are
 * known to reach that many bytes past its end. */
static void claim_for(const weft_task *task, const weft__stack *stack,
                      const weft__resume_frame *nest, const char *address, ptrdiff_t past) {
    if (!stack || stack == &weft__thread_self()->stack) return;
    if (address >= stack->low || address < stack->low - past - weft__stack_guard_size(stack->rank))
        return;
    const char *setting = nest                           ? "coroutine_stack_size"
                          : task->kind == WEFT__TASK_JOB ? "job_stack_size"
                                                         : "stack_size";
    weft__crash("stack overflow in task \"%s\" (%p)%s, which has %td KiB; raise the %s setting",
                task->name, (const void *)task, nest ? ", in a coroutine" : "",
                (stack->high - stack->low) >> 10, setting);
}

/* A frame that is larger than the guard passes over it, and faults somewhere below if at all. The
 * stack pointer shows that, unless it may be on a stack of the host's. */
static void claim_leap(const weft_task *task, const char *address, const char *stack_pointer) {
    if (!task || !task->stack || task->followed || weft__host_stacks_exist()) return;
    ptrdiff_t past = task->stack->low - stack_pointer;
    if (past > 0 && past <= LONGEST_LEAP) claim_for(task, task->stack, task->nest, address, past);
}

static void claim_signal_stack(const weft__thread *thread, const char *address) {
    const char *low = thread->signal_stack;
    if (low && address < low && address >= low - WEFT__WIDE_GUARD)
        weft__crash(
            "stack overflow in a signal handler, which has %d KiB; give the thread a larger "
            "stack with sigaltstack",
            WEFT__SIGNAL_STACK >> 10);
}

/* A switch still uses the stack that it is leaving after it has named the next one. */
static void claim_overflow(const char *address, const char *stack_pointer) {
    const weft__thread *thread = weft__thread_self();
    if (!thread) return;
    claim_signal_stack(thread, address);
    const weft_task *tasks[] = {thread->task, thread->suspended, thread->yielded};
    for (size_t index = 0; index < sizeof tasks / sizeof *tasks; index++) {
        const weft_task *task = tasks[index];
        if (!task) continue;
        if (task->nest) claim_for(task, task->nest->resumer, task->nest->outer, address, 0);
        claim_for(task, task->stack, task->nest, address, 0);
    }
    if (stack_pointer) claim_leap(thread->task, address, stack_pointer);
}

static bool identify(weft__culprit *culprit) {
    const weft_task *self = weft__task_self(), *task = self;
    if (!self) return false;
    while (task->kind == WEFT__TASK_JOB) task = task->employer;
    const char *stolen = task == self ? "" : "work stolen from ";
    if (task->kind == WEFT__TASK_THREAD || task->kind == WEFT__TASK_WORKER) {
        snprintf(culprit->text, sizeof culprit->text, "%sthread %d", stolen, (int)task->thread->id);
    } else {
        snprintf(culprit->text, sizeof culprit->text, "%stask \"%s\" (%p)", stolen, task->name,
                 (const void *)task);
        culprit->spawned_at = task->spawned_at;
    }
    return true;
}

void weft__faults_watch(void) { weft__crash_watch_faults(claim_overflow, identify); }
