/* The side of a thread that is asked to stop: answering at a safepoint or in the stop signal's
 * handler, and entering and leaving the SAFE state. See world.h. */
#include "base/os/race.h"
#include "base/os/thread.h"
#include "base/runtime/lock.h"
#include "base/runtime/subsystem.h"
#include "sched/thread/handshake.h"
#include "sched/thread/hidden.h"
#include <limits.h>
#include <weft/runtime.h>

/* The longest that a late thread waits for the stop to be retried, in nanoseconds. The second value
 * applies while a thread is in weft__world_await_overdue. */
static const uint64_t STANDS_BY = 20000000, AWAITED_STANDS_BY = 100000000;

static void (*_Atomic watcher)(void);

/* Only the task and the signal handler on its thread touch these fields. */
bool weft__world_outside_host_critical(weft__thread *thread) {
    weft_task_head *head = &thread->task->head;
    bool inside = __atomic_load_n(&head->critical, __ATOMIC_RELAXED) > 0;
    __atomic_store_n(&head->stop_put_off, inside, __ATOMIC_RELAXED);
    return !inside;
}

/* Moves the thread from state `from` to STOPPED, and waits for the restart. False if it was not in
 * that state. It waits in a critical section, or the next stop's signal could stop it again while
 * it is counted as a helper (stop.c). That stop waits for a later safepoint. */
static bool wait_for_restart(weft__thread *thread, uint32_t from, bool may_help) {
    weft__critical_begin(thread);
    bool waits = weft__change_state(thread, from, WEFT__STOPPED);
    for (uint32_t seen = weft__handshake.events; waits && thread->world.state == WEFT__STOPPED;
         seen = weft__handshake.events) {
        if (may_help) weft__world_help();
        weft__futex_wait(&weft__handshake.events, seen, WEFT_FOREVER);
    }
    weft__critical_end_no_poll(thread);
    return waits;
}

static void tell_watcher(void) {
    void (*fn)(void) = weft__relaxed_load(&watcher);
    if (weft__unlikely(fn)) fn();
}

static void leave_safe(weft__thread *thread, bool may_help) {
    while (!weft__change_state(thread, WEFT__SAFE, WEFT__RUNNING) &&
           !wait_for_restart(thread, WEFT__STOPPED_SAFE, may_help)) {
    }
    weft__race_resume();
    tell_watcher();
}

static bool end_overdue(weft__thread *thread, uint32_t to) {
    if (!weft__change_state(thread, WEFT__OVERDUE, to)) return false;
    if (weft__handshake.overdue == 1) weft__relaxed_store(&weft__world_stopping, 0);
    if (--weft__handshake.overdue == 0) weft__futex_wake(&weft__handshake.overdue, INT_MAX);
    return true;
}

/* These two make an overdue or invited thread safe, and are false if it was not in that state. The
 * last such thread wakes the waiters on `overdue`, or calls `on_answer`. */
static bool settle_overdue(weft__thread *thread) { return end_overdue(thread, WEFT__SAFE); }

static bool settle_invited(weft__thread *thread) {
    if (!weft__change_state(thread, WEFT__INVITED, WEFT__SAFE)) return false;
    if (--weft__handshake.invited == 0) weft__handshake.on_answer();
    return true;
}

/* On a thread that has just settled, and read `seen` from `dismissals` before it did. */
static void stand_by(weft__thread *thread, uint32_t seen, uint64_t at_most, bool may_help) {
    uint64_t deadline = weft_now() + at_most;
    weft__handshake.standing_by++;
    while (weft__handshake.dismissals == seen &&
           weft__futex_wait(&weft__handshake.dismissals, seen, deadline))
        continue;
    weft__handshake.standing_by--;
    leave_safe(thread, may_help);
}

/* With `world.saved` set. The stopper may change the state between the tests, and so they repeat.
 * An invited thread need not wait while another has yet to answer. */
static void answer(weft__thread *thread, bool may_help) {
    weft__critical_begin(thread);
    weft__race_suspend();
    for (bool is_answered = false; !is_answered && weft__world_is_wanted(thread->world.state);) {
        uint32_t seen = weft__handshake.dismissals;
        uint64_t if_overdue = weft__handshake.awaiting ? AWAITED_STANDS_BY : STANDS_BY;
        is_answered = true;
        if (wait_for_restart(thread, WEFT__ASKED, may_help)) break;
        if (settle_overdue(thread))
            stand_by(thread, seen, if_overdue, may_help);
        else if (settle_invited(thread))
            stand_by(thread, seen, weft__handshake.invited ? 0 : STANDS_BY, may_help);
        else
            is_answered = false;
    }
    weft__race_resume();
    weft__critical_end_no_poll(thread);
}

void weft__world_answer(weft__thread *thread, const weft__saved *saved, bool may_help) {
    thread->world.saved = *saved;
    if (weft__has_asan()) thread->world.saved.fake_stack = __asan_get_current_fake_stack();
    answer(thread, may_help);
}

bool weft__world_answer_for(weft__thread *thread, const weft__saved *saved) {
    thread->world.saved = *saved;
    return !end_overdue(thread, WEFT__RUNNING) &&
           weft__change_state(thread, WEFT__ASKED, WEFT__STOPPED);
}

static void end_critical_section(weft__thread *const *thread) {
    weft__critical_end_no_poll(*thread);
}

/* fn runs in a critical section, so that no signal overwrites `world.saved`. If fn makes the thread
 * safe, the section delays no stop. An exception may leave fn. */
__attribute__((noinline)) void weft__world_save(weft__thread *thread,
                                                void (*fn)(weft__thread *, void *), void *arg) {
    __builtin_unwind_init();
    __attribute__((cleanup(end_critical_section))) weft__thread *critical = thread;
    weft__critical_begin(critical);
    thread->world.saved =
        (weft__saved){weft__cpu_stack_pointer(), .frame_pointer = weft__frame_record()};
    if (weft__has_asan()) thread->world.saved.fake_stack = __asan_get_current_fake_stack();
    fn(thread, arg);
}

static void wait_if_asked(weft__thread *thread, void *unused) {
    (void)unused;
    answer(thread, true);
}

void weft__safepoint(weft__thread *thread) {
    if (weft__may_hide_frames())
        weft__call_hidden(weft__safepoint, thread);
    else
        weft__world_save(thread, wait_if_asked, NULL);
}

void weft__world_enter_safe(weft__thread *thread) {
    weft__race_suspend();
    while (!weft__change_state(thread, WEFT__RUNNING, WEFT__SAFE) &&
           !weft__change_state(thread, WEFT__ASKED, WEFT__STOPPED_SAFE) &&
           !settle_overdue(thread) && !settle_invited(thread)) {
    }
    tell_watcher();
}

void weft__world_leave_safe(weft__thread *thread) { leave_safe(thread, true); }

void weft__world_watch(void (*fn)(void)) { watcher = fn; }

/* Pairs with send_interrupt in stop.c: either the sender sees that the thread is no longer running,
 * or the thread sees the sender in `world.interrupts`. The kernel delivers a pending signal on the
 * way out of any system call, such as the yield below. */
void weft__world_flush_interrupt(weft__thread *thread) {
    for (uint32_t interrupts; (interrupts = thread->world.interrupts) != 0;) {
        if (interrupts == WEFT__SIGNAL_SENT)
            atomic_compare_exchange_strong(&thread->world.interrupts, &interrupts, 0);
        weft__futex_yield();
    }
}

void weft__world_arrive(weft__thread *thread) {
    weft__critical_begin(thread);
    weft__world_leave_safe(thread);
}

void weft__world_depart(weft__thread *thread) {
    weft__world_enter_safe(thread);
    weft__world_flush_interrupt(thread);
    weft__critical_end_no_poll(thread);
}

typedef struct safe_call {
    void (*fn)(void *arg);
    void *arg;
} safe_call;

static void call_safely(weft__thread *thread, void *arg) {
    const safe_call *call = arg;
    weft__world_enter_safe(thread);
    call->fn(call->arg);
    weft__world_leave_safe(thread);
}

void weft__run_safe(void (*fn)(void *arg), void *arg) {
    WEFT__RACE_HIDE;
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__thread *thread = weft__thread_self();
    if (thread && weft__world_is_running(thread->world.state))
        weft__world_save(thread, call_safely, &(safe_call){fn, arg});
    else
        fn(arg);
}

WEFT__REGISTER static void make_locks_safe(void) { weft__lock_block_with(weft__run_safe); }
