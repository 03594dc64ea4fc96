/* What crash reports know about tasks: stack overflows, jumps out of frames that must not be left,
 * and which task has crashed. All of it runs on the thread that is at fault, mostly in a signal
 * handler. */
#include "base/runtime/crash.h"
#include "sched/debug/dump_signal.h"
#include "sched/host/host_stack.h"
#include "sched/host/resume_frame.h"
#include "sched/run/attach.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/thread.h"
#include <stdio.h>

/* ---- Stack overflows. ---- */

/* How far past a stack's end a frame is still taken for its own: the size of a usual thread's
 * stack. */
enum { LONGEST_LEAP = 8 << 20 };

/* nest is the resume of the coroutine whose stack this is, or NULL for the task's own. Frames are
 * known to reach that many bytes past its end. */
static void claim_for(const weft_task *task, const weft__stack *stack,
                      const weft__resume_frame *nest, const char *address, ptrdiff_t past) {
    if (!stack || stack == &weft__thread_self()->stack) return;
    if (address >= stack->low ||
        address < stack->low - past - weft__stack_guard_size(stack->size_class))
        return;
    const char *setting = nest                           ? "coroutine_stack_size"
                          : task->kind == WEFT__TASK_JOB ? "job_stack_size"
                                                         : "stack_size";
    weft__crash("stack overflow in task \"%s\" (%p)%s, which has %td KiB; raise the %s setting",
                task->life.name, (const void *)task, nest ? ", in a coroutine" : "",
                (stack->high - stack->low) >> 10, setting);
}

/* A frame that is larger than the guard passes over it, and faults somewhere below if at all. The
 * stack pointer shows that, unless it may be on a stack of the host's. */
static void claim_leap(const weft_task *task, const char *address, const char *stack_pointer) {
    if (!task || !task->stack || task->host.followed || weft__host_stacks_exist()) return;
    ptrdiff_t past = task->stack->low - stack_pointer;
    if (past > 0 && past <= LONGEST_LEAP)
        claim_for(task, task->stack, task->host.resume, address, past);
}

static void claim_signal_stack(const weft__thread *thread, const char *address) {
    const char *low = thread->signal_stacks.own;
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
    const weft_task *tasks[] = {thread->task, thread->handover.suspended, thread->handover.yielded};
    for (size_t index = 0; index < sizeof tasks / sizeof *tasks; index++) {
        const weft_task *task = tasks[index];
        if (!task) continue;
        if (task->host.resume)
            claim_for(task, task->host.resume->resumer, task->host.resume->outer, address, 0);
        claim_for(task, task->stack, task->host.resume, address, 0);
    }
    if (stack_pointer) claim_leap(thread->task, address, stack_pointer);
}

/* ---- longjmp, which is noticed after the event, by where the stack pointer is. ---- */

static _Noreturn void report(const weft_task *self, const char *what) {
    weft__crash("a longjmp has escaped from %s, in task \"%s\" (%p)", what, self->life.name,
                (const void *)self);
}

/* Any other stack may be one that the host has switched to, and need not have registered. */
WEFT__UNSANITIZED static bool is_on_a_threads_stack(const char *here) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (here >= thread->stack.low && here <= thread->stack.high) return true;
    return false;
}

/* It reads a frame that may be dead. */
WEFT__UNSANITIZED __attribute__((noinline)) static void
find_escaped_longjmp(const weft_task *self) {
    const char *here = weft__cpu_stack_pointer();
    const weft__unwind_barrier *fence = self->barrier.record;
    if (!weft__stack_contains(self->stack, here)) {
        /* A plain thread may call in from any stack. */
        if (self->stack != &self->thread->stack && !self->host.followed &&
            !weft__host_stacks_exist() && (self->host.resume || is_on_a_threads_stack(here)))
            report(self, self->host.resume ? "a coroutine" : "a task");
    } else if (weft__stack_contains(self->stack, (const char *)fence)) {
        if ((const char *)fence < here || fence->intact != fence) report(self, self->barrier.what);
    }
}

/* ---- Naming the task. ---- */

static bool identify(weft__culprit *culprit) {
    const weft_task *self = weft__task_self();
    if (!self) return false;
    culprit->stack_user = self->host.resume              ? "a coroutine"
                          : self->work.is_internal       ? "a finalizer"
                          : self->kind == WEFT__TASK_JOB ? "a job"
                                                         : "a task";
    const weft_task *task = weft__task_origin(self);
    const char *stolen = task == self ? "" : "work stolen from ";
    if (task->kind == WEFT__TASK_THREAD || task->kind == WEFT__TASK_WORKER) {
        snprintf(culprit->text, sizeof culprit->text, "%sthread %d", stolen,
                 (int)task->thread->os.id);
    } else {
        snprintf(culprit->text, sizeof culprit->text, "%stask \"%s\" (%p)", stolen, task->life.name,
                 (const void *)task);
        culprit->spawned_at = (uintptr_t)task->life.spawned_at;
    }
    return true;
}

/* ---- The subsystem, which starts before the first thread attaches. ---- */

static int start(void) {
    int error = weft__dump_signal_listen();
    if (!error) weft__crash_watch_faults(claim_overflow, identify);
    return error;
}

static weft__setting *const settings[] = {&weft__dump_signal, NULL};
weft__subsystem weft__crash_reports = {"runtime", settings, .permanent = true,
                                       .precedes = &weft__attachment, .start = start};

WEFT__REGISTER static void register_subsystem(void) {
    weft__subsystem_register(&weft__crash_reports);
    weft__longjmp_checker = find_escaped_longjmp;
}
