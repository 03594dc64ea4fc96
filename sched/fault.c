/* These run in a signal handler, on the thread that has faulted. */
#include "sched/fault.h"
#include "base/crash.h"
#include "sched/thread.h"
#include <stdio.h>

static void claim_overflow(const char *address) {
    const weft_task *task = weft__task_self();
    if (!task || task->stack == &weft__thread_self()->stack) return;
    const char *low = task->stack->low;
    if (address >= low || address < low - WEFT__STACK_GUARD) return;
    const char *setting = task->nest                     ? "coroutine_stack_size"
                          : task->kind == WEFT__TASK_JOB ? "job_stack_size"
                                                         : "stack_size";
    weft__crash("stack overflow in task \"%s\" (%p), which has %td KiB; raise the %s setting",
                task->name, (const void *)task, (task->stack->high - low) >> 10, setting);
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
