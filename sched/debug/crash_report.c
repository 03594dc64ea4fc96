/* What crash reports say about tasks. base/ catches the fault and writes the report. This file
 * recognises a stack overflow, detects a longjmp out of a frame that no jump may leave, and names
 * the task that crashed.
 *
 * All of that runs on the thread at fault, mostly in a signal handler, so it takes no lock. */
#include "base/runtime/crash.h"
#include "sched/debug/listener.h"
#include "sched/host/host_stack.h"
#include "sched/host/resume_frame.h"
#include "sched/run/attach.h"
#include "sched/run/scheduler.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/thread.h"
#include <stdio.h>

/* ---- Stack overflows. ---- */

/* A stack pointer at most this far below a task's stack counts as an overflow of that stack. It is
 * the usual size of a thread's whole stack. */
enum { LARGEST_FRAME = 8 << 20 };

/* Crashes with a report if the faulting address is in the stack's guard. `resume` is the resume
 * frame of the coroutine that owns the stack, or NULL for the task's own stack. `overshoot` is how
 * far below the stack the frames are known to reach, and widens the guard. */
static void report_if_overflowed(const weft_task *task, const weft__stack *stack,
                                 const weft__resume_frame *resume, const char *address,
                                 ptrdiff_t overshoot) {
    if (!stack || stack == &weft__thread_self()->stack) return;
    if (address >= stack->low ||
        address < stack->low - overshoot - weft__stack_guard_size(stack->size_class))
        return;
    const char *setting = resume                         ? "coroutine_stack_size"
                          : task->kind == WEFT__TASK_JOB ? "job_stack_size"
                                                         : "stack_size";
    weft__crash("stack overflow in task \"%s\" (%p)%s, which has %td KiB; raise the %s setting",
                task->life.name, (const void *)task, resume ? ", in a coroutine" : "",
                (stack->high - stack->low) >> 10, setting);
}

/* A frame that is larger than the guard skips over it, and faults further down, if at all. The
 * stack pointer reveals that, unless the task may be on one of the host's stacks. */
static void report_if_guard_skipped(const weft_task *task, const char *address,
                                    const char *stack_pointer) {
    if (!task || !task->stack || task->host.followed || weft__host_stacks_exist()) return;
    ptrdiff_t overshoot = task->stack->low - stack_pointer;
    if (overshoot > 0 && overshoot <= LARGEST_FRAME)
        report_if_overflowed(task, task->stack, task->host.resume, address, overshoot);
}

static void report_if_signal_stack_overflowed(const weft__thread *thread, const char *address) {
    const char *low = thread->signal_stacks.own;
    if (low && address < low && address >= low - WEFT__WIDE_GUARD)
        weft__crash(
            "stack overflow in a signal handler, which has %d KiB; give the thread a larger "
            "stack with sigaltstack",
            WEFT__SIGNAL_STACK >> 10);
}

/* A switch names the next task or stack while it is still running on the previous one. So the
 * previous task's stack and the resumer's stack are tested too. */
static void report_if_overflow(const char *address, const char *stack_pointer) {
    const weft__thread *thread = weft__thread_self();
    if (!thread) return;
    report_if_signal_stack_overflowed(thread, address);
    const weft_task *tasks[] = {thread->task, thread->handover.suspended, thread->handover.yielded};
    for (size_t index = 0; index < sizeof tasks / sizeof *tasks; index++) {
        const weft_task *task = tasks[index];
        if (!task) continue;
        if (task->host.resume)
            report_if_overflowed(task, task->host.resume->resumer, task->host.resume->outer,
                                 address, 0);
        report_if_overflowed(task, task->stack, task->host.resume, address, 0);
    }
    if (stack_pointer) report_if_guard_skipped(thread->task, address, stack_pointer);
}

/* ---- Forbidden longjmps, which are detected afterwards, from the stack pointer. ---- */

static _Noreturn void report_longjmp(const weft_task *self, const char *what) {
    weft__crash("a longjmp has escaped from %s, in task \"%s\" (%p)", what, self->life.name,
                (const void *)self);
}

/* Only a thread's stack proves that a jump left the task. Any other stack may be one that the host
 * has switched to without registering it. */
WEFT__UNSANITIZED static bool is_on_a_threads_stack(const char *here) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->in_use && here >= thread->stack.low && here <= thread->stack.high) return true;
    return false;
}

/* Checked builds call this on entry to Weft. A jump has passed the innermost unwind barrier if that
 * barrier is below the stack pointer, or has been overwritten. So this may read a dead frame, which
 * the sanitizers must not see. */
WEFT__UNSANITIZED __attribute__((noinline)) static void
find_escaped_longjmp(const weft_task *self) {
    const char *here = weft__cpu_stack_pointer();
    const weft__unwind_barrier *barrier = self->barrier.record;
    if (!weft__stack_contains(self->stack, here)) {
        /* A plain thread may call in from any stack. */
        if (self->stack != &self->thread->stack && !self->host.followed &&
            !weft__host_stacks_exist() && (self->host.resume || is_on_a_threads_stack(here)))
            report_longjmp(self, self->host.resume ? "a coroutine" : "a task");
    } else if (weft__stack_contains(self->stack, (const char *)barrier)) {
        if ((const char *)barrier < here || barrier->intact != barrier)
            report_longjmp(self, self->barrier.what);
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

static weft__setting dump_signal = WEFT__LISTENER_SETTING("dump_signal");

static int dump_to_standard_error(void) { return weft_dump_tasks(2); }

static int listen_for_dumps(void) {
    static weft__listener listener = {&dump_signal, "weft dump", dump_to_standard_error};
    return weft__listener_start(&listener);
}

static int start(void) {
    int error = listen_for_dumps();
    if (!error) weft__crash_watch_faults(report_if_overflow, identify);
    return error;
}

static weft__setting *const settings[] = {&dump_signal, NULL};
weft__subsystem weft__crash_reports = {"crash reports", settings, .permanent = true,
                                       .precedes = &weft__attachment, .start = start};

WEFT__REGISTER static void register_subsystem(void) {
    /* The child of a fork() listens again once it starts the scheduler. */
    static weft__subsystem dumps = {"dump signal", .precedes = &weft__scheduler,
                                    .start = listen_for_dumps};
    weft__subsystem_register(&weft__crash_reports);
    weft__subsystem_register(&dumps);
    weft__longjmp_checker = find_escaped_longjmp;
}
