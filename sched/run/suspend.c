/* Suspending and waking, through a task's `wait.state`:
 *
 *   AWAKE               it is running
 *   SUSPENDED           it waits, and its worker has left its stack
 *   MARKED              the same, and a trim (trim.c) has seen it in this wait
 *   HELD                the same, and a trim is using its stack, so it may not run yet
 *   BLOCKED             it is pinned, and waits by parking its thread
 *   BLOCKED_WITH_CORE   the same, and it needs a core before it goes on
 *   WOKEN               a waker has been here since it was last AWAKE
 *
 * A task starts to wait by a compare-and-swap from AWAKE, which fails if a wake-up came first. A
 * waker exchanges the state for WOKEN, so exactly one waker sees the waiting state and makes the
 * task run again. A waker that finds HELD leaves that to the trim. */
#include "sched/run/suspend.h"
#include "base/runtime/check.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/core.h"
#include "sched/run/job.h"
#include "sched/run/monitor.h"
#include "sched/run/queue.h"
#include "sched/run/race.h"
#include "sched/run/switch.h"
#include "sched/run/task_hooks.h"
#include "sched/run/timeline.h"
#include "sched/run/timer.h"
#include "sched/run/trim.h"
#include "sched/thread/exception.h"
#include "sched/thread/hidden.h"
#include "sched/thread/world.h"
#include <weft/error.h>
#include <weft/runtime.h>

enum { AWAKE, WOKEN, SUSPENDED, MARKED, HELD, BLOCKED, BLOCKED_WITH_CORE };

static bool begin_wait(weft_task *task, uint32_t state) {
    uint32_t awake = AWAKE;
    weft__chaos();
    return atomic_compare_exchange_strong(&task->wait.state, &awake, state);
}

bool weft__suspend_commit(weft_task *task) {
    if (!begin_wait(task, SUSPENDED)) return false;
    if (weft__unlikely(!task->wait.is_trim_candidate)) weft__trim_add_candidate(task);
    return true;
}

weft__wait_phase weft__suspend_phase(const weft_task *task) {
    uint32_t state = task->wait.state;
    return state == AWAKE ? WEFT__NOT_WAITING : state == WOKEN ? WEFT__WOKEN : WEFT__WAITING;
}

static bool change_state(weft_task *task, uint32_t from, uint32_t to) {
    weft__chaos();
    return task->wait.state == from && atomic_compare_exchange_strong(&task->wait.state, &from, to);
}

bool weft__suspend_mark(weft_task *task) { return change_state(task, SUSPENDED, MARKED); }

bool weft__suspend_hold(weft_task *task) { return change_state(task, MARKED, HELD); }

void weft__suspend_let_go(weft_task *task) {
    if (!change_state(task, HELD, SUSPENDED))
        weft__queue_push(NULL, &task->work, WEFT__LEVEL_WOKEN);
}

void weft__wake(weft_task *task) {
    weft__thread *thread = weft__critical_begin_any();
    weft__chaos();
    uint32_t was = atomic_exchange(&task->wait.state, WOKEN);
    if (was == SUSPENDED || was == MARKED) {
        /* The run-next slot is used only on a worker that can soon switch to the task. */
        if (weft__level_at_wake(task) == WEFT__LEVEL_BUSY)
            weft__queue_push(NULL, &task->work, WEFT__LEVEL_BUSY);
        else if (thread && thread->is_worker && weft__relaxed_load(&thread->core.is_held) &&
                 (thread->task == thread->own || !thread->task->calls.pins))
            weft__queue_push_run_next(thread, task);
        else
            weft__queue_push(thread, &task->work, WEFT__LEVEL_WOKEN);
    } else if (was >= BLOCKED) {
        weft__core_unpark(task->thread, was == BLOCKED_WITH_CORE);
    }
    weft__critical_end_any(thread);
}

static void block_thread(weft_task *self, uint64_t deadline) {
    weft__thread *thread = self->thread;
    bool had_core = thread->core.is_held;
    if (!begin_wait(self, had_core ? BLOCKED_WITH_CORE : BLOCKED)) return;
    if (weft__tracing()) weft__timeline_block(self);
    if (had_core) {
        weft__queue_count_interactive(self, -1);
        weft__queue_flush_run_next(thread);
        weft__core_release(thread);
    }
    if (!weft__core_park_until(thread, deadline)) {
        weft__wake(self);
        weft__core_park(thread);
    }
    if (had_core) weft__core_hold(thread);
    weft__queue_count_interactive(self, 1);
    if (weft__tracing()) weft__timeline_unblock(self);
}

static void suspend_task(weft_task *self, uint64_t deadline) {
    weft__timer timer;
    if (deadline != WEFT_FOREVER) weft__timer_add(&timer, self, deadline);
    weft__switch_suspend(self);
    if (deadline != WEFT_FOREVER) weft__timer_remove(&timer);
}

void weft__suspend_uninterruptibly(weft_task *self, const char *what, const void *object) {
    weft__shield_change(self, 1);
    weft__suspend(self, what, object, WEFT_FOREVER);
    weft__shield_change(self, -1);
}

int weft__wait_failed(int error, const char *what) {
    return weft_fail(error, "%s while waiting (%s)",
                     error == WEFT_ECANCELED ? "canceled" : "the deadline passed", what);
}

/* These two enclose a wait or a yield, with a critical section between them. A pinned task stays on
 * its thread, so it needs no switch hooks and keeps its exceptions there. */
__attribute__((always_inline)) static inline weft__exceptions before_wait(weft_task *self,
                                                                          bool only_gives_way) {
    weft__exceptions exceptions = {0};
    if (!self->calls.pins) {
        if (weft__unlikely(self->hook_sets)) weft__task_hooks_out(self);
        exceptions = weft__exceptions_take(self->thread);
    }
    weft__critical_begin(self->thread);
    weft__slice_end(self->thread, self);
    if (only_gives_way)
        weft__jobs_offer(self);
    else if (weft__unlikely(weft__relaxed_load(&self->jobs.open) > 0))
        weft__jobs_offer_for_wait(self);
    return exceptions;
}

static inline void after_wait(weft_task *self, weft__exceptions exceptions) {
    weft__critical_end(self->thread);
    if (weft__finds_races() && !self->calls.pins) weft__race_exempt_thread_locals();
    weft__exceptions_put_back(self->thread, exceptions);
    if (weft__unlikely(self->hook_sets) && !self->calls.pins) weft__task_hooks_in(self);
}

int weft__suspend(weft_task *self, const char *what, const void *object, uint64_t deadline) {
    if (weft__unlikely(self->cancel.parent) && !self->cancel.may_wait) weft__cancel_link(self);
    if (weft__canceled(self)) return WEFT_ECANCELED;
    if (deadline != WEFT_FOREVER && weft_now() >= deadline) return WEFT_ETIMEDOUT;
    weft__check(weft__relaxed_load(&self->thread->world.critical) == 0);
    weft__relaxed_store(&self->wait.object, object);
    weft__relaxed_store(&self->wait.what, what);
    weft__exceptions exceptions = before_wait(self, false);
    if (self->calls.pins)
        block_thread(self, deadline);
    else
        suspend_task(self, deadline);
    /* An exchange and not a store, so that the task sees everything that the latest waker wrote
     * before this erases that wake-up. */
    atomic_exchange(&self->wait.state, AWAKE);
    after_wait(self, exceptions);
    weft__relaxed_store(&self->wait.what, NULL);
    return 0;
}

void weft__waiters_release(weft__list *claimed) {
    for (weft__link *link = claimed->first; link;) {
        weft__waiter *waiter = weft__waiter_of(link);
        weft_task *task = waiter->task;
        link = link->next;
        /* Release pairs with the load in weft__waiter_wait; weft__wake orders the wake-up. */
        atomic_store_explicit(&waiter->released, true, memory_order_release);
        weft__wake(task);
    }
}

int weft__waiter_wait(weft__waiter *waiter, const char *what, void *queue,
                      bool (*withdraw)(weft__waiter *waiter, void *queue), uint64_t deadline) {
    weft_task *self = waiter->task;
    int error = 0;
    while (!error && !waiter->released) error = weft__suspend(self, what, queue, deadline);
    if (waiter->released) return 0;

    weft__chaos();
    weft__critical_begin(self->thread);
    bool is_withdrawn = withdraw(waiter, queue);
    weft__critical_end(self->thread);
    if (is_withdrawn) return weft__wait_failed(error, what);
    while (!waiter->released) weft__suspend_uninterruptibly(self, what, queue);
    return 0;
}

/* A pinned task gives its core to whoever wants it, and queues for one again. */
static void yield_thread(weft__thread *thread) {
    weft__queue_flush_run_next(thread);
    if (!thread->core.is_held || weft__cores_free(WEFT__LEVEL_OFFER) ||
        !(weft__core_wanted() || weft__queues_first_level() < WEFT__LEVELS)) {
        weft__futex_yield();
        return;
    }
    weft__core_release(thread);
    weft__core_regain(thread);
}

static inline void yield(weft_task *self, bool only_gives_way) {
    weft__exceptions exceptions = before_wait(self, only_gives_way);
    if (self->calls.pins)
        yield_thread(self->thread);
    else
        weft__switch_yield(self, only_gives_way);
    after_wait(self, exceptions);
}

void weft__give_way(weft_task *self) { yield(self, true); }

void weft_yield(void) {
    int error;
    weft_task *self = weft__thread_self() ? weft__enter(&error) : NULL;
    if (!self) {
        weft__futex_yield();
        return;
    }
    yield(self, false);
    weft__leave(self);
}

int weft_sleep_until(uint64_t deadline) {
    if (weft__may_hide_frames()) return weft__call_hidden(weft_sleep_until, deadline);
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    static const char WHAT[] = "the end of a sleep";
    do error = weft__suspend(self, WHAT, NULL, deadline);
    while (!error);
    error = error == WEFT_ECANCELED ? weft__wait_failed(error, WHAT) : 0;
    weft__leave(self);
    return error;
}

int weft_sleep(uint64_t nanoseconds) {
    uint64_t deadline;
    if (__builtin_add_overflow(weft_now(), nanoseconds, &deadline)) deadline = WEFT_FOREVER;
    return weft_sleep_until(deadline);
}
