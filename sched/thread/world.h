/* Stopping the world. One thread, the stopper, brings every other attached thread to a state in
 * which it does not touch the heap, runs a function (the pause), and restarts them.
 *
 *   state          the thread                   the stopper makes it    the thread makes it
 *   RUNNING        may touch anything           ASKED, INVITED          SAFE
 *   SAFE           touches no collected object  STOPPED_SAFE            RUNNING
 *   ASKED          runs, and should stop        OVERDUE, RUNNING        STOPPED, STOPPED_SAFE
 *   STOPPED_SAFE   is safe, and must stay so    SAFE                    STOPPED
 *   STOPPED        waits for the restart        RUNNING
 *   OVERDUE        runs, and has missed a stop                          SAFE
 *   INVITED        runs, and prevents a quiet   ASKED, RUNNING          SAFE
 *                  stop
 *
 * A thread is safe while it sleeps or is in foreign code, with its registers in `world.saved`.
 * Every transition is a compare-and-swap of `world.state`. The world is stopped when all other
 * threads are STOPPED or STOPPED_SAFE. An asked thread stops at its next safepoint, or where the
 * stop signal finds it. A STOPPED thread restarts as RUNNING, so it makes progress even when stops
 * follow each other closely.
 *
 * If a thread does not answer in time, the stopper restarts the others and leaves that one OVERDUE.
 * No stop begins while a thread is overdue, so the others run undisturbed. At its next safepoint an
 * overdue thread stands by: it becomes safe, and waits briefly for the stopper to try again.
 *
 * A quiet stop interrupts no system call. It signals only sleepers (sleeper.h), and is refused if
 * any other thread is running. Those threads can be INVITED, which makes them stand by in the same
 * way, but sends no signal and delays no other stop.
 *
 * A thread never stops inside a critical section: it stops when the section ends. A critical
 * section must be short, and must not wait for anything that a stopped thread may hold, so it may
 * not use malloc, stdio, weft_fail or a weft__lock. Spin locks are held only in critical sections,
 * so no stopped thread holds one, and a pause may take them.
 *
 * safepoint.c has the side of the thread that is stopped, and stop.c the side of the stopper. */
#pragma once
#include "atomics/relaxed.h"
#include "base/runtime/check.h"
#include "sched/thread/thread.h"

enum {
    WEFT__SAFE,
    WEFT__STOPPED_SAFE,
    WEFT__STOPPED,
    WEFT__RUNNING,
    WEFT__ASKED,
    WEFT__OVERDUE,
    WEFT__INVITED
};

static inline bool weft__world_is_running(uint32_t state) { return state >= WEFT__RUNNING; }

/* Whether a thread in that state should call a safepoint. */
static inline bool weft__world_is_wanted(uint32_t state) { return state >= WEFT__ASKED; }

/* Set while any thread is asked or overdue, for compiled code to poll. It orders nothing. */
extern _Atomic unsigned char weft__world_stopping;

/* Stops the calling thread until the restart, if it has been asked to stop. */
void weft__safepoint(weft__thread *thread);

/* False if the thread's task is in a critical section of the host's (weft_gc_critical_begin). It
 * then sets head.stop_put_off, which makes weft_gc_critical_end call a safepoint. */
bool weft__world_outside_host_critical(weft__thread *thread);

/* Whether the calling thread has been asked to stop, and may stop here. */
static inline bool weft__world_wants(weft__thread *thread) {
    return weft__unlikely(weft__world_is_wanted(weft__relaxed_load(&thread->world.state))) &&
           weft__relaxed_load(&thread->world.critical) == 0 &&
           weft__world_outside_host_critical(thread);
}

/* Whether the calling thread is in a critical section of the runtime's or of the host's. */
static inline bool weft__is_critical(const weft__thread *thread) {
    return weft__relaxed_load(&thread->world.critical) > 0 || thread->task->head.critical > 0;
}

/* Critical sections nest. The signal fences pair with the stop signal's handler on the same
 * thread. */
static inline void weft__critical_begin(weft__thread *thread) {
    weft__relaxed_store(&thread->world.critical, weft__relaxed_load(&thread->world.critical) + 1);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Ends a critical section without a safepoint. A pending stop waits for the next safepoint or
 * signal. */
static inline void weft__critical_end_no_poll(weft__thread *thread) {
    weft__check(weft__relaxed_load(&thread->world.critical) > 0);
    atomic_signal_fence(memory_order_seq_cst);
    weft__relaxed_store(&thread->world.critical, weft__relaxed_load(&thread->world.critical) - 1);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void weft__critical_end(weft__thread *thread) {
    weft__critical_end_no_poll(thread);
    if (weft__world_wants(thread)) weft__safepoint(thread);
}

/* For callers that may not be attached. Beginning returns the thread, or NULL. */
static inline weft__thread *weft__critical_begin_any(void) {
    weft__thread *thread = weft__thread_self();
    if (thread) weft__critical_begin(thread);
    return thread;
}

static inline void weft__critical_end_any(weft__thread *thread) {
    if (thread) weft__critical_end(thread);
}

/* A spin lock inside a critical section. thread is the caller's, or NULL if it is not attached. */
static inline void weft__critical_lock(weft__thread *thread, weft__spin *lock) {
    if (thread) weft__critical_begin(thread);
    weft__spin_lock(lock);
}

static inline void weft__critical_unlock(weft__thread *thread, weft__spin *lock) {
    weft__spin_unlock(lock);
    weft__critical_end_any(thread);
}

/* Runs a short foreign call, such as one into a driver, in the SAFE state, where collections
 * neither wait for the thread nor signal it. Unlike weft_blocking it keeps the core. fn must not
 * call Weft, except to take a weft__lock, allocate with weft__alloc, fail or log. It works on
 * unattached threads, and nests. */
void weft__run_safe(void (*fn)(void *arg), void *arg);

/* ---- For the thread that stops the others. ---- */

/* Clears the stack just below the caller. Calls that have returned leave pointers there, and a
 * conservative scan would find them in the unwritten slots of later frames. A pause does this after
 * its own work. */
void weft__wipe_dead_frames(void);

/* Stops every other attached thread, runs fn, and restarts them. The caller must be inside
 * weft__enter. False, with fn not run, if some thread is overdue, or becomes so after 100 ms. That
 * thread may be waiting for a lock, so the caller should release its own before it waits. */
bool weft__world_pause(void (*fn)(void *arg), void *arg);

/* Whether some thread is overdue. Calls also repeat the signal from time to time, and warn after
 * 10 s. The second function waits, in the SAFE state, until none is. */
bool weft__world_is_delayed(void);
void weft__world_await_overdue(void);

/* One thread at a time makes quiet stops, by these three calls in order.
 * - The first tells whether one is likely to succeed. It takes no lock and stops no thread.
 * - The second, which is optional, is like weft__world_pause. If it fails, that is nearly always
 *   before it has stopped any thread.
 * - The third lets threads that stand by go on, and withdraws the invitations. Unless `on_answer`
 *   is NULL, it then invites the threads that prevent a quiet stop. The last of them to
 *   answer calls on_answer, which must be safe in a signal handler. */
bool weft__world_may_stop_quietly(void);
bool weft__world_pause_quietly(void (*fn)(void *arg), void *arg);
void weft__world_end_quiet_stop(void (*on_answer)(void));

/* Until it is replaced by NULL, fn is called by each thread that enters or leaves the SAFE state.
 * It must be safe in a signal handler. */
void weft__world_watch(void (*fn)(void));

/* Whether some thread is between asking the others to stop and restarting them. Only a hint. */
bool weft__world_is_pausing(void);

/* In a pause: the thread that was waited for last, or NULL if none was. */
const weft__thread *weft__world_last_to_stop(void);

/* In a pause: lets up to `wanted` other threads call fn, and wakes stopped threads to do so.
 * Returns `wanted` minus the number of stopped threads: how many idle workers are worth waking
 * too. */
int weft__world_call_for_help(void (*fn)(void *arg), void *arg, int wanted);

/* In a pause: lets no more helpers start, and waits for those that did to return. */
void weft__dismiss_helpers(void);

/* ---- For the rest of sched/. ---- */

/* Pushes the calling thread's registers on its stack, describes them in `world.saved`, and calls
 * fn. */
void weft__world_save(weft__thread *thread, void (*fn)(weft__thread *, void *), void *arg);

/* Entering the SAFE state needs `world.saved` to be set. Leaving it waits for any pause to end. */
void weft__world_enter_safe(weft__thread *thread);
void weft__world_leave_safe(weft__thread *thread);

/* On a safe thread: waits until any stop signal that is being sent to it has been delivered, so
 * that no such signal interrupts the system call that it is about to make. */
void weft__world_flush_interrupt(weft__thread *thread);

/* From a safe or unattached thread: interrupts `thread` if it is running. Returns whether it
 * did. */
bool weft__world_interrupt_running(weft__thread *thread);

/* Arriving makes a new thread RUNNING, and begins a critical section. Departing makes it SAFE for
 * good, and ends the critical section that it is in. */
void weft__world_arrive(weft__thread *thread);
void weft__world_depart(weft__thread *thread);

/* From an interrupt: stops the thread, whose registers are as `saved` says, until the restart. If
 * `may_help`, the thread helps with the pause meanwhile. */
void weft__world_answer(weft__thread *thread, const weft__saved *saved, bool may_help);
/* The same for a thread that the caller has suspended, without waiting. True if the thread is now
 * STOPPED, and so must stay suspended. An overdue thread only becomes RUNNING, for the next stop.
 */
bool weft__world_answer_for(weft__thread *thread, const weft__saved *saved);
/* Runs the function of weft__world_call_for_help, if a pause still wants a helper. */
void weft__world_help(void);
/* Runs fn while no thread is stopping the world. */
void weft__world_between_stops(void (*fn)(void *arg), void *arg);
