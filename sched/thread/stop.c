/* The stopper's side of the handshake: it asks the other threads to stop, runs the pause with their
 * help, and restarts them. See world.h. */
#include "base/os/race.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/lock.h"
#include "base/runtime/log.h"
#include "base/runtime/subsystem.h"
#include "base/util/valgrind.h"
#include "sched/thread/handshake.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/sleeper.h"
#include <limits.h>
#include <string.h>
#include <weft/runtime.h>

/* In nanoseconds. The stopper spins at first, signals threads that have reached no safepoint, and
 * then sleeps between polls. */
static const uint64_t SIGNAL_AFTER = 50000, SIGNAL_EVERY = 2000000, SLEEP_AFTER = 500000,
                      SLEEP_FOR = 50000, GIVE_UP_AFTER = 100000000, WARN_AFTER = 10000000000;

/* How long a quiet stop waits for a thread that woke at the last moment, and for the sleepers. */
static const uint64_t QUIETLY_FOR = 1000000, FOR_SLEEPERS = 50000000;

/* How often an overdue thread gets the signal again. */
static const uint64_t REMIND_EVERY = 100000000;

/* Under the host's ThreadSanitizer, only a few signals land where they can stop a busy thread. */
static uint64_t between_signals(uint64_t usual) { return weft__finds_races() ? SLEEP_FOR : usual; }

alignas(WEFT__CACHE_LINE) _Atomic unsigned char weft__world_stopping;
weft__handshake_state weft__handshake;
static weft__lock stop_lock;
static atomic_bool is_pausing;
static weft__thread *last_to_stop; /* under stop_lock */
static _Atomic uint64_t overdue_since, remind_at;

static struct {
    void (*fn)(void *arg); /* published by the store to `vacancies` */
    void *arg;
    _Atomic int vacancies, helping;
} help;

WEFT__UNSANITIZED __attribute__((noinline)) void weft__wipe_dead_frames(void) {
    char frames[WEFT__SANITIZED ? 16 << 10 : 2 << 10];
    memset(frames, 0, sizeof frames);
    __asm__ volatile("" : : "r"(frames) : "memory"); /* or the compiler would drop the stores */
}

static void run_paused(void (*fn)(void *arg), void *arg) {
    WEFT__RACE_IGNORE;
    WEFT__VALGRIND_QUIET; /* conservative scanning reads words that were never written */
    weft__call_no_throw(fn, arg, "a function that runs while the world is stopped");
    weft__wipe_dead_frames();
}

/* ---- Stopping and restarting. ---- */

static void wake_stopped(int threads) {
    weft__handshake.events++;
    weft__futex_wake(&weft__handshake.events, threads);
}

/* Senders are counted instead of taking a lock, because a dump that was delayed here must not delay
 * the stopper. */
static bool send_interrupt(weft__thread *thread, bool even_unasked) {
    thread->world.interrupts += WEFT__SIGNAL_SENDER;
    uint32_t state = thread->world.state;
    bool sends = even_unasked ? weft__world_is_running(state)
                              : state == WEFT__ASKED || state == WEFT__OVERDUE;
    weft__chaos();
    if (sends) {
        weft__interrupt_send(thread);
        thread->world.interrupts |= WEFT__SIGNAL_SENT;
    }
    thread->world.interrupts -= WEFT__SIGNAL_SENDER;
    return sends;
}

bool weft__world_interrupt_running(weft__thread *thread) { return send_interrupt(thread, true); }

/* Changes the state from INVITED to `to`, if the thread is invited. */
static bool end_invitation(weft__thread *thread, uint32_t to) {
    if (!weft__handshake.invited || !weft__change_state(thread, WEFT__INVITED, to)) return false;
    weft__handshake.invited--;
    return true;
}

static void ask(weft__thread *thread) {
    weft__check(thread->world.state != WEFT__OVERDUE);
    while (!weft__change_state(thread, WEFT__SAFE, WEFT__STOPPED_SAFE) &&
           !weft__change_state(thread, WEFT__RUNNING, WEFT__ASKED) &&
           !end_invitation(thread, WEFT__ASKED)) {
    }
}

/* Changes the state of a running thread to one that `count` counts, unless it has left `from`. */
static bool change_counted(weft__thread *thread, uint32_t from, uint32_t to,
                           _Atomic uint32_t *count) {
    if (thread->world.state != from) return false;
    ++*count;
    bool is_changed = weft__change_state(thread, from, to);
    if (!is_changed) --*count;
    return is_changed;
}

static void restart(weft__thread *thread, bool is_quiet) {
    while (!weft__change_state(thread, WEFT__STOPPED_SAFE, WEFT__SAFE) &&
           !weft__change_state(thread, WEFT__STOPPED, WEFT__RUNNING) &&
           !(is_quiet
                 ? weft__change_state(thread, WEFT__ASKED, WEFT__RUNNING)
                 : change_counted(thread, WEFT__ASKED, WEFT__OVERDUE, &weft__handshake.overdue))) {
    }
}

static void dismiss_standing_by(void) {
    weft__handshake.dismissals++;
    if (weft__handshake.standing_by) weft__futex_wake(&weft__handshake.dismissals, INT_MAX);
}

/* Waits until no thread is ASKED. False if some thread has not stopped in time. */
static bool await_answers(bool is_quiet) {
    uint64_t start = weft_now(), signal_at = start + SIGNAL_AFTER;
    unsigned round = 0;
    last_to_stop = NULL;
    for (weft__thread *late = weft__threads(); late;) {
        if (late->world.state != WEFT__ASKED) {
            late = late->next;
            continue;
        }
        last_to_stop = late;
        uint64_t now = weft_now();
        if (now - start > (!is_quiet             ? GIVE_UP_AFTER
                           : late->world.is_held ? FOR_SLEEPERS
                                                 : QUIETLY_FOR))
            return false;
        if (now >= signal_at && weft__stop_signal.value && !is_quiet) {
            for (weft__thread *thread = late; thread; thread = thread->next)
                if (thread->world.state == WEFT__ASKED) send_interrupt(thread, false);
            signal_at = weft_now() + between_signals(SIGNAL_EVERY);
        }
        if (now - start > SLEEP_AFTER)
            weft__futex_sleep(now + SLEEP_FOR);
        else
            weft__spin_pause(&round);
    }
    return true;
}

static bool others_are_stopped(const weft__thread *self) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        uint32_t state = thread->world.state;
        if (thread != self && state != WEFT__STOPPED && state != WEFT__STOPPED_SAFE) return false;
    }
    return true;
}

static bool is_other_running(const weft__thread *thread) {
    return thread != weft__thread_self() && weft__world_is_running(thread->world.state);
}

/* False if some running thread is not a sleeper. A record that is still running after the hold
 * belongs to the held thread. */
static bool hold_sleepers(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        thread->world.is_held =
            is_other_running(thread) && weft__sleeper_hold(thread) && is_other_running(thread);
        if (!thread->world.is_held && is_other_running(thread)) return false;
    }
    return true;
}

static void interrupt_sleepers(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->world.is_held) send_interrupt(thread, false);
    weft__sleepers_release();
}

typedef struct pause_call {
    void (*fn)(void *arg);
    void *arg;
    bool is_quiet, has_run;
} pause_call;

static void pause_others(weft__thread *self, void *arg) {
    pause_call *call = arg;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread != self) ask(thread);
    weft__relaxed_store(&weft__world_stopping, 1);
    if (call->is_quiet) interrupt_sleepers();
    call->has_run = await_answers(call->is_quiet);
    if (call->has_run) {
        weft__relaxed_store(&weft__world_stopping, 0);
        weft__check(others_are_stopped(self));
        weft__race_order_all();
        run_paused(call->fn, call->arg);
    } else if (!call->is_quiet) {
        remind_at = overdue_since = weft_now();
    }
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread != self) restart(thread, call->is_quiet);
    weft__interrupts_end();
    if (!call->has_run && !weft__handshake.overdue) {
        weft__relaxed_store(&weft__world_stopping, 0);
        weft__futex_wake(&weft__handshake.overdue, INT_MAX);
    }
    wake_stopped(INT_MAX);
    if (call->has_run) dismiss_standing_by();
}

static bool try_to_pause(pause_call call) {
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__lock_acquire(&stop_lock);
    if (!weft__handshake.overdue && (!call.is_quiet || hold_sleepers())) {
        is_pausing = true;
        weft__world_save(weft__thread_self(), pause_others, &call);
        is_pausing = false;
    } else if (call.is_quiet) {
        weft__sleepers_release();
    }
    weft__lock_release(&stop_lock);
    return call.has_run;
}

bool weft__world_pause(void (*fn)(void *arg), void *arg) {
    return try_to_pause((pause_call){fn, arg});
}

/* ---- Overdue threads. ---- */

/* Under stop_lock. The last signal may have come in a critical section, or a library may have taken
 * the signal and kept it to itself. */
static void remind_overdue(void) {
    static uint64_t reported; /* the stop that was last reported */
    bool warns = weft_now() - overdue_since >= WARN_AFTER && reported != overdue_since;
    if (warns) reported = overdue_since;
    weft__interrupt_install();
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        if (thread->world.state != WEFT__OVERDUE) continue;
        /* Another overdue thread may have answered, and cleared the flag, before this one was
         * counted. */
        weft__relaxed_store(&weft__world_stopping, 1);
        if (weft__stop_signal.value) send_interrupt(thread, false);
        if (warns)
            weft__log(
                WEFT__LOG_WARNING,
                "thread %d has not stopped for a collection in 10 s; if the stop signal is off or "
                "blocked there, it needs weft_gc_safepoint or weft_blocking",
                (int)thread->os.id);
    }
    remind_at = weft_now() + between_signals(REMIND_EVERY);
}

bool weft__world_is_delayed(void) {
    if (weft__likely(!weft__handshake.overdue)) return false;
    if (weft_now() >= remind_at && weft__lock_try(&stop_lock)) {
        WEFT__DEFER_PTHREAD_CANCEL;
        remind_overdue();
        weft__lock_release(&stop_lock);
    }
    return true;
}

static void await_overdue(void *unused) {
    (void)unused;
    for (uint32_t count; (count = weft__handshake.overdue) != 0 && weft__world_is_delayed();)
        weft__futex_wait(&weft__handshake.overdue, count,
                         weft_now() + between_signals(REMIND_EVERY));
}

void weft__world_await_overdue(void) {
    if (!weft__handshake.overdue) return;
    weft__handshake.awaiting++;
    weft__run_safe(await_overdue, NULL);
    weft__handshake.awaiting--;
}

/* ---- Quiet stops. ---- */

static bool prevents_quiet_stop(const weft__thread *thread) {
    return is_other_running(thread) && !weft__sleeper_detect(thread) && is_other_running(thread);
}

bool weft__world_may_stop_quietly(void) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (prevents_quiet_stop(thread)) return false;
    return !weft__handshake.overdue;
}

bool weft__world_pause_quietly(void (*fn)(void *arg), void *arg) {
    return try_to_pause((pause_call){fn, arg, .is_quiet = true});
}

/* `invited` is one too high until all are invited, so that no early answer counts as the last. If
 * there was nobody to invite, no answer comes. */
void weft__world_end_quiet_stop(void (*on_answer)(void)) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        end_invitation(thread, WEFT__RUNNING);
    dismiss_standing_by();
    if (on_answer) {
        weft__handshake.on_answer = on_answer;
        bool has_invited = false;
        weft__handshake.invited++;
        for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
            has_invited |=
                prevents_quiet_stop(thread) &&
                change_counted(thread, WEFT__RUNNING, WEFT__INVITED, &weft__handshake.invited);
        if (--weft__handshake.invited == 0 && has_invited) on_answer();
    }
    weft__sleepers_end();
}

/* ---- Helpers, and the rest. ---- */

bool weft__world_is_pausing(void) { return is_pausing; }

const weft__thread *weft__world_last_to_stop(void) { return last_to_stop; }

void weft__world_between_stops(void (*fn)(void *arg), void *arg) {
    weft__lock_acquire(&stop_lock);
    fn(arg);
    weft__lock_release(&stop_lock);
}

int weft__world_call_for_help(void (*fn)(void *arg), void *arg, int wanted) {
    help.fn = fn;
    help.arg = arg;
    help.vacancies = wanted;
    wake_stopped(wanted);
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        wanted -= thread->world.state == WEFT__STOPPED && !thread->world.saved.is_suspended;
    return wanted;
}

void weft__world_help(void) {
    if (help.vacancies <= 0) return;
    help.helping++;
    int vacancies = help.vacancies;
    while (vacancies > 0 &&
           !atomic_compare_exchange_weak(&help.vacancies, &vacancies, vacancies - 1)) {
    }
    if (vacancies > 0) run_paused(help.fn, help.arg);
    help.helping--;
}

void weft__dismiss_helpers(void) {
    help.vacancies = 0;
    for (unsigned round = 0; help.helping > 0;) weft__spin_pause(&round);
}

/* In a child of fork(). The counts include threads that exist only in the parent, such as a late
 * helper of the last pause. */
static void forget_other_threads(void) {
    weft__thread *self = weft__thread_self();
    if (self && weft__world_is_running(self->world.state)) self->world.state = WEFT__RUNNING;
    help.helping = 0;
    weft__handshake.overdue = weft__handshake.invited = weft__handshake.awaiting =
        weft__handshake.standing_by = 0;
    weft__world_stopping = 0;
}

WEFT__ATFORK(.lock = &stop_lock, .child = forget_other_threads)
