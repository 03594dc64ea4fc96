/* The handshake that stops the world. world.h lists the states, and models/stop.pml checks the
 * protocol. */
#include "sched/thread/world.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/lock.h"
#include "base/runtime/log.h"
#include "base/runtime/subsystem.h"
#include "base/util/sanitizer.h"
#include "sched/thread/interrupt.h"
#include <limits.h>
#include <string.h>
#include <weft/runtime.h>

/* In nanoseconds. The stopper spins at first, signals threads that have reached no safepoint, and
 * then sleeps between polls. */
static const uint64_t SIGNAL_AFTER = 50000, SIGNAL_EVERY = 2000000, SLEEP_AFTER = 500000,
                      SLEEP_FOR = 50000, GIVE_UP_AFTER = 100000000, WARN_AFTER = 10000000000;

/* A thread's `world.interrupts` has the bit SENT once a signal has been sent, and counts in units
 * of SENDER the threads that are sending one: the stopper, and any dumps. */
enum { SENT = 1, SENDER = 2 };

alignas(WEFT__CACHE_LINE) _Atomic unsigned char weft__world_stopping;
static weft__lock stop_lock;
static atomic_bool is_pausing;
static _Atomic uint32_t events; /* a futex that changes at each restart and each call for help */

static weft__thread *last_to_stop; /* under stop_lock */

static struct {
    void (*fn)(void *arg); /* published by the store to `vacancies` */
    void *arg;
    _Atomic int vacancies, helping;
} help;

static bool change_state(weft__thread *thread, uint32_t from, uint32_t to) {
    weft__chaos();
    return atomic_compare_exchange_strong(&thread->world.state, &from, to);
}

WEFT__UNSANITIZED __attribute__((noinline)) void weft__wipe_dead_frames(void) {
    char frames[WEFT__SANITIZED ? 16 << 10 : 2 << 10];
    memset(frames, 0, sizeof frames);
    __asm__ volatile("" : : "r"(frames) : "memory"); /* or the compiler would drop the stores */
}

static void run_paused(void (*fn)(void *arg), void *arg) {
    weft__call_no_throw(fn, arg, "a function that runs while the world is stopped");
    weft__wipe_dead_frames();
}

/* ---- The thread's side. ---- */

/* Only the task and the signal handler on its thread touch these fields. */
bool weft__world_outside_host_critical(weft__thread *thread) {
    weft_task_head *head = &thread->task->head;
    bool inside = __atomic_load_n(&head->critical, __ATOMIC_RELAXED) > 0;
    __atomic_store_n(&head->stop_put_off, inside, __ATOMIC_RELAXED);
    return !inside;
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

/* Moves the thread from state `from` to STOPPED, and waits for the restart. False if it was not in
 * that state. It waits in a critical section, or the next stop's signal could stop it again while
 * it is counted in `help.helping`. That stop waits for a later safepoint. */
static bool wait_for_restart(weft__thread *thread, uint32_t from, bool may_help) {
    weft__critical_begin(thread);
    bool waits = change_state(thread, from, WEFT__STOPPED);
    for (uint32_t seen = events; waits && thread->world.state == WEFT__STOPPED; seen = events) {
        if (may_help) weft__world_help();
        weft__futex_wait(&events, seen, WEFT_FOREVER);
    }
    weft__critical_end_no_poll(thread);
    return waits;
}

void weft__world_answer(weft__thread *thread, const weft__saved *saved, bool may_help) {
    thread->world.saved = *saved;
    if (WEFT__ASAN) thread->world.saved.fake_stack = __asan_get_current_fake_stack();
    wait_for_restart(thread, WEFT__ASKED, may_help);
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
        (weft__saved){weft__cpu_stack_pointer(), .frame_pointer = __builtin_frame_address(0)};
    if (WEFT__ASAN) thread->world.saved.fake_stack = __asan_get_current_fake_stack();
    fn(thread, arg);
}

static void wait_if_asked(weft__thread *thread, void *unused) {
    (void)unused;
    wait_for_restart(thread, WEFT__ASKED, true);
}

void weft__safepoint(weft__thread *thread) { weft__world_save(thread, wait_if_asked, NULL); }

void weft__world_enter_safe(weft__thread *thread) {
    while (!change_state(thread, WEFT__RUNNING, WEFT__SAFE) &&
           !change_state(thread, WEFT__ASKED, WEFT__STOPPED_SAFE)) {
    }
}

void weft__world_leave_safe(weft__thread *thread) {
    while (!change_state(thread, WEFT__SAFE, WEFT__RUNNING) &&
           !wait_for_restart(thread, WEFT__STOPPED_SAFE, true)) {
    }
}

/* Pairs with send_interrupt: either the sender sees that the thread is no longer running, or the
 * thread sees the sender in `world.interrupts`. The kernel delivers a pending signal on the way out
 * of any system call, such as the yield below. */
void weft__world_flush_interrupt(weft__thread *thread) {
    for (uint32_t interrupts; (interrupts = thread->world.interrupts) != 0;) {
        if (interrupts == SENT)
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
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__thread *thread = weft__thread_self();
    if (thread && weft__world_is_running(thread->world.state))
        weft__world_save(thread, call_safely, &(safe_call){fn, arg});
    else
        fn(arg);
}

/* ---- The stopper's side. ---- */

static void wake_stopped(int threads) {
    events++;
    weft__futex_wake(&events, threads);
}

/* Senders are counted instead of taking a lock, because a dump that was delayed here must not delay
 * the stopper. */
static bool send_interrupt(weft__thread *thread, bool even_unasked) {
    thread->world.interrupts += SENDER;
    uint32_t state = thread->world.state;
    bool sends = state == WEFT__ASKED || (even_unasked && state == WEFT__RUNNING);
    weft__chaos();
    if (sends) {
        weft__interrupt_send(thread);
        thread->world.interrupts |= SENT;
    }
    thread->world.interrupts -= SENDER;
    return sends;
}

bool weft__world_interrupt_running(weft__thread *thread) { return send_interrupt(thread, true); }

static void ask(weft__thread *thread) {
    while (!change_state(thread, WEFT__SAFE, WEFT__STOPPED_SAFE) &&
           !change_state(thread, WEFT__RUNNING, WEFT__ASKED)) {
    }
}

static void restart(weft__thread *thread) {
    while (!change_state(thread, WEFT__STOPPED_SAFE, WEFT__SAFE) &&
           !change_state(thread, WEFT__STOPPED, WEFT__RUNNING) &&
           !change_state(thread, WEFT__ASKED, WEFT__RUNNING)) {
    }
}

/* Waits until no thread is ASKED. Returns NULL, or a thread that has not stopped in time. */
static weft__thread *await_answers(void) {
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
        if (now - start > GIVE_UP_AFTER) return late;
        if (now >= signal_at && weft__stop_signal.value) {
            for (weft__thread *thread = late; thread; thread = thread->next)
                send_interrupt(thread, false);
            signal_at = now + SIGNAL_EVERY;
        }
        if (now - start > SLEEP_AFTER)
            weft__futex_sleep(now + SLEEP_FOR);
        else
            weft__spin_pause(&round);
    }
    return NULL;
}

static void warn_of_late_thread(const weft__thread *late, uint64_t since) {
    static uint64_t reported; /* the stop that was last reported */
    if (weft_now() - since < WARN_AFTER || reported == since) return;
    reported = since;
    weft__log(WEFT__LOG_WARNING,
              "thread %d has not stopped for a collection in 10 s; if the stop signal is off or "
              "blocked there, it needs weft_gc_safepoint or weft_blocking",
              (int)late->os.id);
}

static bool others_are_stopped(const weft__thread *self) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        uint32_t state = thread->world.state;
        if (thread != self && state != WEFT__STOPPED && state != WEFT__STOPPED_SAFE) return false;
    }
    return true;
}

typedef struct pause_call {
    void (*fn)(void *arg);
    void *arg;
    weft__thread *late;
} pause_call;

static void pause_others(weft__thread *self, void *arg) {
    pause_call *call = arg;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread != self) ask(thread);
    weft__relaxed_store(&weft__world_stopping, 1);
    call->late = await_answers();
    weft__relaxed_store(&weft__world_stopping, 0);
    weft__check(call->late || others_are_stopped(self));
    if (!call->late) run_paused(call->fn, call->arg);
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread != self) restart(thread);
    wake_stopped(INT_MAX);
}

bool weft__world_pause(void (*fn)(void *arg), void *arg, uint64_t since) {
    WEFT__DEFER_PTHREAD_CANCEL;
    pause_call call = {fn, arg, NULL};
    weft__lock_acquire(&stop_lock);
    is_pausing = true;
    weft__world_save(weft__thread_self(), pause_others, &call);
    is_pausing = false;
    if (call.late) {
        weft__interrupt_install(); /* a library may have taken the signal, and kept it to itself */
        warn_of_late_thread(call.late, since);
    }
    weft__lock_release(&stop_lock);
    return !call.late;
}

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
        wanted -= thread->world.state == WEFT__STOPPED;
    return wanted;
}

void weft__dismiss_helpers(void) {
    help.vacancies = 0;
    for (unsigned round = 0; help.helping > 0;) weft__spin_pause(&round);
}

/* In the parent, a late helper of the last pause may still have been counted. */
static void forget_helpers(void) { help.helping = 0; }

WEFT__ATFORK(.lock = &stop_lock, .child = forget_helpers)

WEFT__REGISTER static void make_locks_safe(void) { weft__lock_block_with(weft__run_safe); }
