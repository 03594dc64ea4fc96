/* Looking at a task with no lock and no stop of the world. Its record is read before and after its
 * stack is walked, and a look between two readings that differ is taken again. Records of tasks,
 * threads and stacks are never freed, and everything else is probed. */
#include "sched/debug/snapshot.h"
#include "sched/debug/sample.h"
#include "sched/host/resume_frame.h"
#include "sched/run/suspend.h"
#include <string.h>

enum { LOOKS = 4 };

static const uintptr_t NO_LIMIT = UINTPTR_MAX;

/* Words only, so that two can be compared as bytes. */
typedef struct reading {
    uintptr_t kind, fn, spawned_at, pins, region, nest;
    const char *waits_for;
    const void *waits_on;
    uintptr_t low, high, pointer; /* of its stack */
    weft__thread *thread;
    uintptr_t is_running;    /* the thread, as world.h has it */
    uintptr_t base;          /* where it saved its registers, or else */
    weft__frame signaled_at; /* where the signal stopped it */
} reading;

/* The fields belong to other threads, which write them plainly. */
WEFT__UNSANITIZED static void read_fields(const volatile weft_task *task, reading *now) {
    now->fn = (uintptr_t)task->life.fn;
    now->spawned_at = now->kind == WEFT__TASK_SPAWNED ? (uintptr_t)task->life.spawned_at : 0;
    now->pins = task->calls.pins > 0;
    now->region = (uintptr_t)task->calls.region;
    now->nest = (uintptr_t)task->host.resume;
    now->thread = task->thread;
    const volatile weft__stack *stack = task->stack;
    if (!stack) return;
    now->low = (uintptr_t)stack->low;
    now->high = (uintptr_t)stack->high;
    now->pointer = (uintptr_t)stack->pointer;
}

WEFT__UNSANITIZED static weft__frame read_interrupted(const volatile weft__thread *thread) {
    const volatile weft__frame *frame = &thread->sample.frame;
    return (weft__frame){frame->pc, frame->sp, frame->fp, frame->lr};
}

WEFT__UNSANITIZED static void read_saved(const volatile weft__thread *thread, reading *now) {
    if (thread->world.saved.interrupted)
        now->signaled_at = read_interrupted(thread);
    else
        now->base = (uintptr_t)thread->world.saved.frame_pointer;
}

static reading read_task(const weft_task *task) {
    reading now = {task->kind, .waits_for = task->wait.what};
    if (now.waits_for) now.waits_on = task->wait.object;
    read_fields(task, &now);
    if (!now.thread) return now;
    now.is_running = weft__world_is_running(now.thread->world.state);
    if (!now.is_running) read_saved(now.thread, &now);
    return now;
}

typedef struct look {
    weft__walker *walker;
    const weft_task *task;
    weft__backtrace *backtrace;
    reading seen;
    bool is_last; /* so it takes what it can get */
} look;

static bool still_holds(const look *at) {
    reading now = read_task(at->task);
    return memcmp(&now, &at->seen, sizeof now) == 0;
}

static bool is_on_stack(const look *at, uintptr_t pointer) {
    return pointer >= at->seen.low && pointer <= at->seen.high;
}

static void begin(look *at) {
    at->seen = read_task(at->task);
    at->backtrace->count = 0;
    weft__probe_invalidate(&at->walker->probe);
}

static bool walk(look *at, weft__frame frame, uintptr_t limit) {
    return weft__backtrace_walk(at->backtrace, at->walker, frame, limit);
}

/* The frame that switched away from a stack, and left it with that pointer. */
static weft__frame suspended_frame(weft__walker *walker, uintptr_t pointer) {
    weft__frame frame =
        weft__frame_calling(&walker->probe, pointer + weft__switch_layout.frame_record);
    frame.sp = pointer + weft__switch_layout.size;
    return frame;
}

static void walk_resumers(look *at) {
    weft__probe *probe = &at->walker->probe;
    weft__resume_frame nest;
    weft__stack stack;
    for (uintptr_t next = at->seen.nest; next && at->backtrace->count < WEFT__MOST_FRAMES;
         next = (uintptr_t)nest.outer) {
        if (!weft__probe_read(probe, next, &nest, sizeof nest) ||
            !weft__probe_read(probe, (uintptr_t)nest.resumer, &stack, sizeof stack))
            return;
        weft__backtrace_add(at->backtrace, WEFT__FRAMES_OF_RESUMER);
        walk(at, suspended_frame(at->walker, (uintptr_t)stack.pointer), NO_LIMIT);
    }
}

/* A signal could cut a system call short, so the kernel is asked instead. It does not tell the
 * frame pointer, and a walk that needs that ends early. */
static bool walk_asleep(look *at, uintptr_t limit) {
    weft__thread *thread = at->seen.thread;
    weft__frame frame = weft__sample_sleeping(thread);
    if (thread != weft__thread_self() && is_on_stack(at, frame.sp)) {
        bool is_whole = walk(at, frame, limit);
        weft__frame after = weft__sample_sleeping(thread);
        if (after.pc == frame.pc && after.sp == frame.sp) return is_whole;
    }
    at->backtrace->count = 0;
    weft__backtrace_add(at->backtrace, WEFT__FRAMES_UNSEEN);
    return false;
}

static void walk_safe(look *at) {
    uintptr_t base = at->seen.base;
    if (base && at->seen.region && !at->seen.waits_for) walk_asleep(at, base);
    walk(at, base ? weft__frame_calling(&at->walker->probe, base) : at->seen.signaled_at, NO_LIMIT);
}

/* In the middle of a switch, the thread is on another stack than its task's. So it is on one of the
 * host's, which only the last look settles for. */
static bool look_at_held(look *at, weft__thread *thread) {
    begin(at);
    weft__frame frame = read_interrupted(thread);
    bool is_there = at->seen.thread == thread &&
                    (at->is_last || is_on_stack(at, frame.sp ? frame.sp : frame.fp));
    if (is_there) {
        walk(at, frame, NO_LIMIT);
        walk_resumers(at);
    }
    weft__sample_end(thread);
    return is_there;
}

static bool look_once(look *at) {
    begin(at);
    weft__thread *thread = at->seen.thread;
    if (at->seen.fn)
        weft__backtrace_add(at->backtrace, at->seen.fn);
    else if (!thread)
        walk(at, suspended_frame(at->walker, at->seen.pointer), NO_LIMIT);
    else if (!at->seen.is_running)
        walk_safe(at);
    else if (!walk_asleep(at, NO_LIMIT) && weft__sample_begin(thread))
        return look_at_held(at, thread);
    walk_resumers(at);
    return still_holds(at);
}

static void describe(const look *at, weft__activity *activity) {
    const reading *seen = &at->seen;
    bool waits = seen->waits_for && !weft__suspend_is_over(at->task);
    activity->waits_for = waits ? seen->waits_for : NULL;
    activity->spawned_at = seen->spawned_at ? seen->spawned_at - 1 : 0;
    activity->doing = waits                               ? "waiting for "
                      : seen->fn                          ? "not yet started"
                      : seen->waits_for || !seen->thread  ? "ready to run"
                      : seen->region && !seen->is_running ? "in a blocking region"
                                                          : "running";
}

bool weft__snapshot_take(weft__walker *walker, const weft_task *task, weft__snapshot *snapshot,
                         weft__activity *activity) {
    *activity = (weft__activity){0};
    look at = {walker, task, &activity->backtrace};
    bool is_steady = false;
    for (int looks = 1; looks <= LOOKS && !is_steady; looks++) {
        if (!weft__task_is_listed(task->kind)) return false;
        at.is_last = looks == LOOKS;
        is_steady = look_once(&at);
    }
    if (!weft__task_is_listed(at.seen.kind)) return false;
    if (!is_steady) activity->backtrace = (weft__backtrace){1, {WEFT__FRAMES_UNSEEN}};
    describe(&at, activity);

    const weft__thread *thread = at.seen.thread;
    uint32_t state = thread ? thread->world.state : WEFT__SAFE;
    *snapshot = (weft__snapshot){task,
                                 .is_thread = at.seen.kind == WEFT__TASK_THREAD,
                                 .is_pinned = at.seen.pins,
                                 .is_stopped = state == WEFT__STOPPED,
                                 .holds_up_stop = state == WEFT__ASKED,
                                 .thread = thread ? thread->os.id : 0,
                                 .waits_on = activity->waits_for ? at.seen.waits_on : NULL};
    for (int index = 0; index < WEFT__TASK_NAME - 1; index++)
        snapshot->name[index] = weft__relaxed_load_plain(&task->life.name[index]);
    return true;
}
