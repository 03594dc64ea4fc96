/* Taking a snapshot of a task, with no lock and no stop of the world.
 *
 * The method is optimistic, like a seqlock's reader. It reads the task's record, walks the stack,
 * and reads the record again. If the two readings differ, the task has moved, and it tries again.
 * Records of tasks, threads and stacks are never freed, so reading them is always safe. All other
 * memory is read through a probe, which fails instead of faulting.
 *
 * Where the walk starts depends on the task:
 *
 *   not started                  there is only its function
 *   switched out                 the registers that the switch left on its stack
 *   on a safe or stopped thread  the registers that the thread saved
 *   on a running thread          the kernel's record if it is blocked there, or a register sample
 *
 * A task that is running coroutines then has the stack of each resumer walked too. */
#include "sched/debug/snapshot.h"
#include "sched/debug/sample.h"
#include "sched/host/resume_frame.h"
#include "sched/run/suspend.h"
#include <string.h>

enum { MOST_ATTEMPTS = 4 };

static const uintptr_t NO_LIMIT = UINTPTR_MAX;

/* One reading of a task's record. All fields are words, so there is no padding and memcmp can
 * compare two readings. */
typedef struct reading {
    uintptr_t kind, fn, spawned_at, is_pinned, region, resume;
    uintptr_t wait_phase;
    const char *waits_for;
    const void *waits_on;
    uintptr_t low, high, pointer; /* of its stack */
    weft__thread *thread;
    uintptr_t is_running;    /* whether weft__world_is_running holds for the thread */
    uintptr_t frame_pointer; /* of a thread that is not running: where it saved its registers */
    weft__frame signaled_at; /* instead of that, if the stop signal stopped it */
} reading;

/* Other threads write these fields without atomics. The race is deliberate, so it is hidden from
 * the sanitizers. */
WEFT__UNSANITIZED static void read_fields(const volatile weft_task *task, reading *now) {
    now->fn = (uintptr_t)task->life.fn;
    now->spawned_at = now->kind == WEFT__TASK_SPAWNED ? (uintptr_t)task->life.spawned_at : 0;
    now->is_pinned = task->calls.pins > 0;
    now->region = (uintptr_t)task->calls.region;
    now->resume = (uintptr_t)task->host.resume;
    now->thread = task->thread;
    const volatile weft__stack *stack = task->stack;
    if (!stack) return;
    now->low = (uintptr_t)stack->low;
    now->high = (uintptr_t)stack->high;
    now->pointer = (uintptr_t)stack->pointer;
}

WEFT__UNSANITIZED static weft__frame read_sample(const volatile weft__thread *thread) {
    const volatile weft__frame *frame = &thread->sample.frame;
    return (weft__frame){frame->pc, frame->sp, frame->fp, frame->lr};
}

WEFT__UNSANITIZED static void read_saved(const volatile weft__thread *thread, reading *now) {
    if (thread->world.saved.interrupted)
        now->signaled_at = read_sample(thread);
    else
        now->frame_pointer = (uintptr_t)thread->world.saved.frame_pointer;
}

static reading read_task(const weft_task *task) {
    reading now = {task->kind, .wait_phase = weft__suspend_phase(task)};
    if (now.wait_phase != WEFT__NOT_WAITING) now.waits_for = task->wait.what;
    if (now.waits_for) now.waits_on = task->wait.object;
    read_fields(task, &now);
    if (!now.thread) return now;
    now.is_running = weft__world_is_running(now.thread->world.state);
    if (!now.is_running) read_saved(now.thread, &now);
    return now;
}

/* One attempt at a snapshot. */
typedef struct attempt {
    weft__walker *walker;
    const weft_task *task;
    weft__backtrace *backtrace;
    reading seen; /* from before the walk */
    bool is_last; /* no other attempt follows, so a doubtful sample is accepted */
} attempt;

static bool is_unchanged(const attempt *self) {
    reading now = read_task(self->task);
    return memcmp(&now, &self->seen, sizeof now) == 0;
}

static bool is_on_stack(const attempt *self, uintptr_t pointer) {
    return pointer >= self->seen.low && pointer <= self->seen.high;
}

static void begin(attempt *self) {
    self->seen = read_task(self->task);
    self->backtrace->count = 0;
    weft__probe_invalidate(&self->walker->probe);
}

static bool walk(attempt *self, weft__frame frame, uintptr_t limit) {
    return weft__backtrace_walk(self->backtrace, self->walker, frame, limit);
}

weft__frame weft__suspended_frame(weft__probe *probe, uintptr_t pointer) {
    weft__frame frame = weft__frame_calling(probe, pointer + weft__switch_layout.frame_record);
    frame.sp = pointer + weft__switch_layout.size;
    return frame;
}

static void walk_resumers(attempt *self) {
    weft__probe *probe = &self->walker->probe;
    weft__resume_frame frame;
    weft__stack stack;
    for (uintptr_t next = self->seen.resume; next && self->backtrace->count < WEFT__MOST_FRAMES;
         next = (uintptr_t)frame.outer) {
        if (!weft__probe_read(probe, next, &frame, sizeof frame) ||
            !weft__probe_read(probe, (uintptr_t)frame.resumer, &stack, sizeof stack))
            return;
        weft__backtrace_add(self->backtrace, WEFT__FRAMES_OF_RESUMER);
        walk(self, weft__suspended_frame(&self->walker->probe, (uintptr_t)stack.pointer), NO_LIMIT);
    }
}

/* Walks a thread that is blocked in a system call. A signal could interrupt the call, so the kernel
 * is asked for the registers instead. It does not give the frame pointer, so a walk that needs one
 * ends early. False if the walk is incomplete, or the thread was not blocked throughout. */
static bool walk_from_kernel(attempt *self, uintptr_t limit) {
    weft__thread *thread = self->seen.thread;
    weft__frame frame = weft__sample_sleeping(thread);
    if (thread != weft__thread_self() && is_on_stack(self, frame.sp)) {
        bool is_whole = walk(self, frame, limit);
        weft__frame after = weft__sample_sleeping(thread);
        if (after.pc == frame.pc && after.sp == frame.sp) return is_whole;
    }
    self->backtrace->count = 0;
    weft__backtrace_add(self->backtrace, WEFT__FRAMES_UNSEEN);
    return false;
}

/* For a thread that is safe or stopped. The foreign frames of a blocking region come first. */
static void walk_safe(attempt *self) {
    uintptr_t frame_pointer = self->seen.frame_pointer;
    if (frame_pointer && self->seen.region && !self->seen.waits_for)
        walk_from_kernel(self, frame_pointer);
    weft__frame frame = self->seen.signaled_at;
    if (frame_pointer) frame = weft__frame_calling(&self->walker->probe, frame_pointer);
    walk(self, frame, NO_LIMIT);
}

/* Walks a thread that weft__sample_begin has suspended, and lets it go on. If its stack pointer is
 * not on the task's stack, it is either in the middle of a switch or on one of the host's stacks.
 * Only the last attempt accepts such a sample. */
static bool walk_sampled(attempt *self, weft__thread *thread) {
    begin(self);
    weft__frame frame = read_sample(thread);
    bool is_usable = self->seen.thread == thread &&
                     (self->is_last || is_on_stack(self, frame.sp ? frame.sp : frame.fp));
    if (is_usable) {
        walk(self, frame, NO_LIMIT);
        walk_resumers(self);
    }
    weft__sample_end(thread);
    return is_usable;
}

/* False if the task moved during the walk. */
static bool try_once(attempt *self) {
    begin(self);
    weft__thread *thread = self->seen.thread;
    if (self->seen.fn)
        weft__backtrace_add(self->backtrace, self->seen.fn);
    else if (!thread)
        walk(self, weft__suspended_frame(&self->walker->probe, self->seen.pointer), NO_LIMIT);
    else if (!self->seen.is_running)
        walk_safe(self);
    else if (!walk_from_kernel(self, NO_LIMIT) && weft__sample_begin(thread))
        return walk_sampled(self, thread);
    walk_resumers(self);
    return is_unchanged(self);
}

static void describe(const attempt *self, weft__activity *activity) {
    const reading *seen = &self->seen;
    bool waits = seen->waits_for && seen->wait_phase == WEFT__WAITING;
    /* Only a pinned task keeps its thread while it waits for a core. */
    bool is_ready = !seen->thread || (seen->waits_for && seen->is_pinned);
    activity->waits_for = waits ? seen->waits_for : NULL;
    /* The byte before a return address is inside the call. */
    activity->spawned_at = seen->spawned_at ? seen->spawned_at - 1 : 0;
    activity->doing = waits                               ? "waiting for "
                      : seen->fn                          ? "not yet started"
                      : is_ready                          ? "ready to run"
                      : seen->region && !seen->is_running ? "in a blocking region"
                                                          : "running";
}

bool weft__snapshot_take(weft__walker *walker, const weft_task *task, weft__snapshot *snapshot,
                         weft__activity *activity) {
    *activity = (weft__activity){0};
    attempt self = {walker, task, &activity->backtrace};
    bool is_consistent = false;
    for (int attempts = 1; attempts <= MOST_ATTEMPTS && !is_consistent; attempts++) {
        if (!weft__task_is_listed(task->kind)) return false;
        self.is_last = attempts == MOST_ATTEMPTS;
        is_consistent = try_once(&self);
    }
    if (!weft__task_is_listed(self.seen.kind)) return false;
    if (!is_consistent) activity->backtrace = (weft__backtrace){1, {WEFT__FRAMES_UNSEEN}};
    describe(&self, activity);

    const weft__thread *thread = self.seen.thread;
    uint32_t state = thread ? thread->world.state : WEFT__SAFE;
    *snapshot = (weft__snapshot){task,
                                 .is_thread = self.seen.kind == WEFT__TASK_THREAD,
                                 .is_pinned = self.seen.is_pinned,
                                 .is_stopped = state == WEFT__STOPPED,
                                 .delays_stop = state == WEFT__ASKED || state == WEFT__OVERDUE,
                                 .thread = thread ? thread->os.id : 0,
                                 .waits_on = activity->waits_for ? self.seen.waits_on : NULL};
    for (int index = 0; index < WEFT__TASK_NAME - 1; index++)
        snapshot->name[index] = weft__relaxed_load_plain(&task->life.name[index]);
    return true;
}
