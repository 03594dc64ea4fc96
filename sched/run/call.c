/* Entering and leaving the runtime, pins, and blocking regions. A task changes only its own state
 * here. */
#include "sched/run/call.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "sched/run/attach.h"
#include "sched/run/core.h"
#include "sched/run/job.h"
#include "sched/run/monitor.h"
#include "sched/run/queue.h"
#include "sched/run/worker.h"
#include "sched/thread/hidden.h"
#include "sched/thread/world.h"
#include <errno.h>
#include <weft/error.h>
#include <weft/runtime.h>

typedef struct weft__region {
    void (*fn)(void *arg);
    void *arg;
    struct weft__region *outer;
    weft__saved saved; /* the registers at the start: the frames of fn are never scanned */
    unsigned calls;    /* Weft calls that fn has open; the region is suspended while nonzero */
} weft__region;

/* Makes the thread safe, and lets the monitor reclaim its core. The thread stays in a critical
 * section while the region is active, which delays no stop because the thread is safe. */
static void region_resume(weft_task *self) {
    weft__thread *thread = self->thread;
    weft__jobs_offer(self);
    weft__queue_count_interactive(self, -1);
    if (thread->core.is_held) weft__monitor_block_begin(thread);
    self->head.heap =
        NULL; /* so that inline allocation takes its slow path, which calls weft__enter */
    thread->world.saved = self->calls.region->saved;
    weft__world_enter_safe(thread);
    weft__world_flush_interrupt(thread);
}

static void region_suspend(weft_task *self) {
    weft__thread *thread = self->thread;
    if (thread->core.is_held && !weft__monitor_block_end(thread)) weft__core_regain(thread);
    weft__queue_count_interactive(self, 1);
    weft__world_leave_safe(thread);
}

weft_task *weft__enter_slowly(int *error) {
    weft__thread *thread = weft__thread_self();
    if (weft__unlikely(!thread)) {
        if ((*error = weft_thread_attach())) return NULL;
        thread = weft__thread_self();
    }
    weft_task *self = thread->task;
    if (weft__unlikely(self->calls.region) && self->calls.region->calls++ == 0) {
        self->calls.callbacks++;
        region_suspend(self);
        weft__critical_end(thread);
    }
    if (weft__world_wants(thread)) weft__safepoint(thread);
    return self;
}

void weft__leave_slowly(weft_task *self) {
    if (--self->calls.region->calls == 0) {
        self->calls.callbacks--;
        weft__critical_begin(self->thread);
        region_resume(self);
    }
}

weft_task *weft__enter_pinned_slowly(bool *attached_here) {
    int error, saved_errno = errno;
    *attached_here = !weft__thread_self();
    weft_task *self = weft__enter(&error);
    if (self) weft__pin(self);
    errno = saved_errno;
    return self;
}

/* Before a task's first pin: makes sure that another worker is left for the other tasks. Short pins
 * of the runtime's own skip this, because they cannot report a failure. */
static int lock_to_thread(weft__thread *thread, bool no_error) {
    if (thread->task->calls.pins > 0) return 0;
    int error = weft__workers_lock_one(no_error);
    thread->worker.is_locked = !error;
    return error;
}

static void drop_pin(weft_task *self) {
    weft__check(self->calls.pins > 0);
    if (--self->calls.pins > 0 || !self->thread->worker.is_locked) return;
    self->thread->worker.is_locked = false;
    weft__workers_unlock_one();
}

void weft__leave_pinned_slowly(weft_task *self, bool attached_here) {
    int saved_errno = errno;
    drop_pin(self);
    weft__leave(self);
    if (attached_here) weft__thread_detach(self->thread);
    errno = saved_errno;
}

unsigned weft__region_calls(const weft_task *self) { return self->calls.region->calls; }

void weft__calls_unwind(weft_task *self, int pins, int host_pins, int calls) {
    weft__frames_show(self);
    while ((int)self->calls.host_pins > host_pins && self->calls.host_pins > 0) weft_unpin();
    while ((int)self->calls.pins > pins) drop_pin(self);
    while (self->calls.region && (int)self->calls.region->calls > calls + 1) weft__leave(self);
}

void weft__pin_for_life(weft_task *self) {
    lock_to_thread(self->thread, true);
    weft__pin(self);
}

int weft_pin(void) {
    int error = weft_thread_attach();
    if (!error) error = lock_to_thread(weft__thread_self(), false);
    if (error) return error;
    weft_task *self = weft__task_self();
    weft__pin(self);
    self->calls.host_pins++;
    return 0;
}

/* An unmatched call must not undo the pins that the runtime relies on. */
void weft_unpin(void) {
    weft_task *self = weft__task_self();
    if (!self || self->calls.host_pins == 0) return;
    self->calls.host_pins--;
    drop_pin(self);
}

/* ---- Blocking regions. An exception or pthread_cancel may unwind these frames, so each has a
 * clean-up function. ---- */

static void close_region(weft__region *const *region) {
    int saved_errno = errno;
    weft_task *self = weft__thread_self()->task;
    region_suspend(self);
    weft__relaxed_store_plain(&self->calls.region, (*region)->outer);
    errno = saved_errno;
}

static void run_region(weft__thread *thread, void *arg) {
    weft_task *self = thread->task;
    __attribute__((cleanup(close_region))) weft__region *region = arg;
    region->outer = self->calls.region;
    region->saved = thread->world.saved;
    /* Hidden frames stay so while the region is active, but not in its callbacks. */
    weft__entry_frame *entry = weft__frames_show(self);
    if (entry && !entry->kept) region->saved.stack_pointer = (char *)entry;
    weft__relaxed_store_plain(&self->calls.region, region);
    int saved_errno = errno;
    region_resume(self);
    errno = saved_errno;
    region->fn(region->arg);
}

static void end_block(const weft__unwind_barrier *barrier) {
    weft_task *self = weft__thread_self()->task;
    weft__unwind_barrier_end(self, barrier);
    weft__leave_pinned(self, false);
}

/* The thread is attached. */
static void block(void (*fn)(void *arg), void *arg) {
    weft_task *self = weft__enter_pinned(&(bool){false});
    __attribute__((cleanup(end_block))) weft__unwind_barrier barrier;
    weft__unwind_barrier_begin(self, &barrier, "a blocking region");
    weft__world_save(self->thread, run_region, &(weft__region){fn, arg});
}

void weft__region_abandon(weft_task *self) {
    if (!weft__world_is_running(self->thread->world.state)) {
        region_suspend(self);
        weft__critical_end(self->thread);
    }
    weft__relaxed_store_plain(&self->calls.region, NULL);
    self->barrier = (weft__innermost_barrier){0};
    self->calls.callbacks = 0;
}

int weft_blocking(void (*fn)(void *arg), void *arg) {
    if (weft__may_hide_frames()) return weft__call_hidden(weft_blocking, fn, arg);
    if (!fn) return weft_fail(WEFT_EINVAL, "weft_blocking needs a function");
    int error = weft_thread_attach();
    if (!error) error = lock_to_thread(weft__thread_self(), false);
    if (!error) block(fn, arg);
    return error;
}

void weft__blocking(void (*fn)(void *arg), void *arg) {
    WEFT__DEFER_PTHREAD_CANCEL;
    if (weft_thread_attach() != 0) {
        fn(arg); /* no collection waits for an unattached thread */
        return;
    }
    lock_to_thread(weft__thread_self(), true);
    block(fn, arg);
}
