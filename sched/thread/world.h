/* Stopping the world.
 *
 *   state     the thread                   becomes, by the stopper     by the thread
 *   SAFE      keeps its values in `saved`  HELD                        RUNNING
 *   RUNNING   may touch anything           ASKED                       SAFE
 *   ASKED     runs, and should answer      RUNNING, on giving up       WAITING, HELD
 *   HELD      is safe and must stay so     SAFE                        WAITING
 *   WAITING   waits for the restart        RUNNING
 *
 * The world is stopped when all others are HELD or WAITING. A waiting thread restarts as RUNNING,
 * so it gets somewhere even when stops follow each other closely.
 *
 * A critical section puts its thread's answer off until it ends. It must be short, and must not
 * wait for anything that a stopped thread may hold: no malloc, stdio, weft_fail or weft__lock. Spin
 * locks are held only in critical sections, so a pause may take them. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/thread/thread.h"

enum { WEFT__SAFE, WEFT__RUNNING, WEFT__ASKED, WEFT__STOPPED_SAFE, WEFT__STOPPED };

static inline bool weft__world_is_running(uint32_t state) {
    return state == WEFT__RUNNING || state == WEFT__ASKED;
}

/* Set while a stop waits for answers, for compiled code to poll. It orders nothing. */
extern _Atomic unsigned char weft__world_stopping;

/* Answers a stop if one is asked of the thread. */
void weft__safepoint(weft__thread *thread);

/* False, with a note for its end, if the thread's task is in the host's critical bracket. */
bool weft__world_outside_bracket(weft__thread *thread);

static inline bool weft__world_wants(weft__thread *thread) {
    return weft__unlikely(weft__relaxed_load(&thread->world.state) == WEFT__ASKED) &&
           weft__relaxed_load(&thread->world.critical) == 0 && weft__world_outside_bracket(thread);
}

/* These nest. The signal fences pair with the stop signal's handler on the same thread. */
static inline void weft__critical_begin(weft__thread *thread) {
    weft__relaxed_store(&thread->world.critical, weft__relaxed_load(&thread->world.critical) + 1);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Leaves a stop that was put off to a later safepoint, or to the signal. */
static inline void weft__critical_end_no_poll(weft__thread *thread) {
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

/* Runs a short foreign call, such as one into a driver, where collections neither wait for it nor
 * signal it. Unlike weft_blocking it keeps the core. fn must not call Weft, except to take a
 * weft__lock, allocate a record, fail or log. Works on unattached threads, and nests. */
void weft__run_safe(void (*fn)(void *arg), void *arg);

/* ---- For the thread that stops the others. ---- */

/* Clears the stack just below the caller. Calls that have returned leave pointers there, which the
 * gaps of later frames would show to a scan. A pause does this after its own work. */
void weft__wipe_dead_frames(void);

/* Stops every other attached thread, runs fn, and restarts them. The caller has entered. False,
 * with fn not run, if some thread had not stopped after 100 ms: it may be waiting for a lock that
 * the caller can now release. since is when the caller first tried. */
bool weft__world_pause(void (*fn)(void *arg), void *arg, uint64_t since);

/* In a pause: the thread that was waited for last, or NULL if none was. */
const weft__thread *weft__world_last_to_stop(void);

/* In a pause: lets up to `wanted` other threads call fn, and wakes the stopped ones for that.
 * Returns how many more it would take. */
int weft__world_call_for_help(void (*fn)(void *arg), void *arg, int wanted);

/* In a pause: lets no more of them start, and waits for those that did. */
void weft__dismiss_helpers(void);

/* ---- For the rest of sched/. ---- */

/* Calls fn with the running thread's registers on its stack and `saved` describing them. */
void weft__world_save(weft__thread *thread, void (*fn)(weft__thread *, void *), void *arg);

/* Going safe needs `saved` to be set. Going on waits for a pause to end. */
void weft__world_go_safe(weft__thread *thread);
void weft__world_go_on(weft__thread *thread);

/* On a safe thread: takes delivery of a stop signal that was already on its way. */
void weft__world_flush_interrupt(weft__thread *thread);

/* From a safe or unattached thread: sends another the stop signal, unless it is not running. */
bool weft__world_interrupt_running(weft__thread *thread);

/* A new thread starts running in a critical section; a leaving one ends one as it goes. */
void weft__world_arrive(weft__thread *thread);
void weft__world_depart(weft__thread *thread);

void weft__world_answer(weft__thread *thread, const weft__saved *saved, bool may_help);
void weft__world_help(void);
void weft__world_between_stops(void (*fn)(void *arg), void *arg);
