/* sched/thread/world.[ch] and interrupt_linux.c, with the blocking region of sched/run/call.c. Each
 * thread is a Promela process. The stop signal's handler is another, which runs only while its
 * thread does not. A dump is a second sender of that signal. A quiet stop holds a sleeper as
 * sleeper_linux.c does.
 *
 * broken: signal_ignores_critical       stopped_half_way
 * broken: signal_ignores_host_critical  stopped_half_way
 * broken: safe_threads_not_stopped      runs_in_pause
 * broken: one_signal_only               stop_never_answered
 * broken: sender_unannounced            signal_in_blocking_call
 * broken: senders_not_counted           signal_in_blocking_call
 * broken: departure_unflushed           signal_to_departed_thread
 * broken: relaxed_dismissal             help_outside_pause
 * broken: stop_while_overdue            others_stopped_in_vain
 * broken: overdue_counted_late          miscounted
 * broken: standing_by_unsaved           values_not_saved
 * broken: sleeper_not_held              signal_in_blocking_call
 * broken: events_read_late              invalid end state
 */
#define THREADS 3

#define VACANCIES 0
#define HELP_FN 1
#define WORDS 2
#include "memory.pml"

#define SAFE 0
#define STOPPED_SAFE 1
#define STOPPED 2
#define RUNNING 3
#define ASKED 4
#define OVERDUE 5
#define INVITED 6

#define SENT 1
#define SENDER 2

hidden byte runs_in_pause, stopped_half_way, values_not_saved, signal_in_blocking_call,
    signal_to_departed_thread, help_outside_pause, stop_never_answered, others_stopped_in_vain,
    miscounted;
hidden byte each;

byte state[THREADS], interrupts[THREADS], critical[THREADS], host_critical[THREADS];
byte most_stops;
bool stop_lock, is_quiet;
byte events, helping, overdue, invited;

/* The kernel. */
bool pending[THREADS], handling[THREADS], asleep[THREADS];
bool in_futex[THREADS], is_held[THREADS];

/* What the checks go by. */
bool saved[THREADS]; /* `saved` describes the thread's values as they are now */
bool half_done[THREADS], in_blocking_call[THREADS], departed[THREADS];
byte stops, paused;  /* paused is the number of the stop whose fn is running, or 0 */

/* A failed exchange changes nothing, so a loop of them is a choice that waits for one to work. */
#define change_state(thread, from, to) rmw_when(state[thread] == from, state[thread] = to)

inline futex_wait() {
    atomic {
        if
        :: events == seen || broken(events_read_late) -> asleep[self] = true; seen = 0; !asleep[self]
        :: seen = 0 /* it may always return early */
        fi
    }
}

/* A signal is delivered at any time, and at the latest on the way out of a system call. */
#define futex_yield() !pending[self]

/* ---- The thread's side. ---- */

#define critical_begin() critical[self]++
#define critical_end_no_poll() critical[self]--

inline world_help() {
    if
    :: load(VACANCIES) == 0
    :: else ->
        rmw(helping++);
        if
        :: rmw_when(memory[VACANCIES] > 0, memory[VACANCIES]--);
            forbid(help_outside_pause, !paused || load(HELP_FN) != paused)
        :: load(VACANCIES) == 0
        fi;
        rmw(helping--)
    fi
}

/* `waits` is the result. Its callers are already critical, or have the signal blocked. */
inline wait_for_restart(from) {
    rmw(waits = state[self] == from; state[self] = (waits -> STOPPED : state[self]));
    do
    :: !waits -> break
    :: waits ->
        seen = events;
        if
        :: state[self] == STOPPED -> world_help(); futex_wait()
        :: atomic { state[self] != STOPPED -> seen = 0 }; break
        fi
    od
}

#define save_begin() atomic { critical_begin(); saved[self] = true }
#define save_end() atomic { critical_end_no_poll(); waits = false }

#define world_wants() \
    (state[self] >= ASKED && (critical[self] == 0 || broken(signal_ignores_critical)) && \
     (host_critical[self] == 0 || broken(signal_ignores_host_critical)))

inline uncount(count) { rmw(forbid(miscounted, count == 0); count--) }

inline enter_safe() {
    if
    :: change_state(self, RUNNING, SAFE)
    :: change_state(self, ASKED, STOPPED_SAFE)
    :: change_state(self, OVERDUE, SAFE); uncount(overdue)
    :: change_state(self, INVITED, SAFE); uncount(invited)
    fi
}

inline leave_safe() {
    do
    :: change_state(self, SAFE, RUNNING); break
    :: state[self] != SAFE ->
        wait_for_restart(STOPPED_SAFE);
        if
        :: waits -> waits = false; break
        :: else
        fi
    od
}

/* Standing by is a timed wait in the SAFE state, which may end at any step. */
inline answer() {
    do
    :: state[self] < ASKED -> break
    :: state[self] == ASKED ->
        wait_for_restart(ASKED);
        if
        :: waits -> waits = false; break
        :: else
        fi
    :: change_state(self, OVERDUE, SAFE);
        saved[self] = !broken(standing_by_unsaved);
        uncount(overdue);
        leave_safe();
        break
    :: change_state(self, INVITED, SAFE); uncount(invited); leave_safe(); break
    od
}

inline safepoint() { save_begin(); answer(); save_end() }

inline flush_interrupt() {
    do
    :: interrupts[self] == 0 -> break
    :: rmw_when(interrupts[self] == SENT, interrupts[self] = 0); futex_yield()
    od
}

active [THREADS] proctype on_signal() {
    byte self = _pid - 1, seen;
    bool waits;
end:
    do
    ::  atomic {
            pending[self] -> pending[self] = false;
            forbid(signal_in_blocking_call, in_blocking_call[self]);
            if
            :: world_wants() -> handling[self] = true; saved[self] = true
            :: else -> goto end
            fi
        };
        answer();
        atomic { handling[self] = false; waits = false }
    od
}

/* ---- The stopper's side. ---- */

inline wake_all_stopped() {
    rmw(events++);
    atomic { asleep[0] = false; asleep[1] = false; asleep[2] = false }
}

inline wake_one_stopped() {
    rmw(events++);
    atomic {
        if
        :: asleep[0] -> asleep[0] = false
        :: asleep[1] -> asleep[1] = false
        :: asleep[2] -> asleep[2] = false
        :: else
        fi
    }
}

inline send_interrupt(even_unasked) {
    rmw(unless_broken(sender_unannounced, interrupts[other] = interrupts[other] + SENDER));
    if
    :: (state[other] == ASKED || state[other] == OVERDUE || even_unasked && state[other] >= RUNNING) &&
       !(interrupts[other] & SENT && broken(one_signal_only)) ->
        atomic {
            forbid(signal_to_departed_thread, departed[other]);
            pending[other] = true
        };
        rmw(interrupts[other] = interrupts[other] | SENT)
    :: else
    fi;
    atomic {
        if
        :: broken(sender_unannounced) || broken(senders_not_counted) ->
            interrupts[other] = interrupts[other] & SENT
        :: else -> interrupts[other] = interrupts[other] - SENDER
        fi;
        other = 0
    }
}

inline ask(thread) {
    if
    :: change_state(thread, SAFE, (broken(safe_threads_not_stopped) -> SAFE : STOPPED_SAFE))
    :: change_state(thread, RUNNING, ASKED)
    :: change_state(thread, INVITED, ASKED); uncount(invited)
    :: state[thread] == OVERDUE -> forbid(others_stopped_in_vain, true)
    fi
}

inline restart(thread) {
    do
    :: change_state(thread, STOPPED_SAFE, SAFE); break
    :: change_state(thread, STOPPED, RUNNING); break
    :: rmw_when(is_quiet && state[thread] == ASKED, state[thread] = RUNNING); break
    :: !is_quiet && state[thread] == ASKED ->
        rmw(unless_broken(overdue_counted_late, overdue++));
        if
        :: change_state(thread, ASKED, OVERDUE); overdue = overdue + broken(overdue_counted_late); break
        :: state[thread] != ASKED -> unless_broken(overdue_counted_late, uncount(overdue))
        fi
    :: broken(safe_threads_not_stopped) && (state[thread] == SAFE || state[thread] == RUNNING) -> break
    od
}

/* Any of its times may run out at any step. If it waits instead until nothing else can move, one
 * more signal must be enough. It leaves `late` at `threads` if all have answered. */
inline await_answers() {
    do
    :: late == threads -> break
    :: atomic { late < threads && state[late] != ASKED -> late++ }
    :: late < threads && state[late] == ASKED -> break
    :: atomic { late < threads && !is_quiet -> select(other : late .. threads - 1) }; send_interrupt(false)
    :: late < threads && !is_quiet ->
        if
        :: state[late] != ASKED
        :: timeout ->
            other = late;
            send_interrupt(false);
            state[late] != ASKED || timeout;
            forbid(stop_never_answered, state[late] == ASKED)
        fi
    od
}

inline call_for_help() {
    store_relaxed(HELP_FN, paused);
    store(VACANCIES, 1);
    wake_one_stopped()
}

inline dismiss_helpers() {
    store_unless_broken(relaxed_dismissal, VACANCIES, 0);
    helping == 0
}

inline collect() {
    atomic {
        paused = stops;
        for (each : 0 .. threads - 1) {
            forbid(values_not_saved, !saved[each]);
            forbid(stopped_half_way, half_done[each])
        };
        skip
    };
    if
    :: call_for_help(); dismiss_helpers()
    :: skip
    fi;
    paused = 0
}

#define for_each_other(step) \
    do \
    :: atomic { other < threads && other == self -> other++ } \
    :: other < threads && other != self -> step; other++ \
    :: atomic { other == threads -> other = 0 }; break \
    od

inline pause_others() {
    for_each_other(ask(other));
    if
    :: is_held[1] -> other = 1; send_interrupt(false); is_held[1] = false
    :: else
    fi;
    await_answers();
    if
    :: late == threads -> late = 0; collect()
    :: else -> late = 0
    fi;
    for_each_other(restart(other));
    wake_all_stopped()
}

/* For a quiet stop, whose only other thread is thread 1. `waits` is false if the stop is refused. */
inline hold_sleepers() {
    atomic {
        is_held[1] = is_quiet && state[1] >= RUNNING && in_futex[1];
        waits = !is_quiet || state[1] < RUNNING || in_futex[1]
    }
}

inline invite(thread) {
    rmw(invited++);
    if
    :: change_state(thread, RUNNING, INVITED)
    :: state[thread] != RUNNING -> uncount(invited)
    fi
}

/* With stop_lock held. While a thread is overdue, all that happens is a reminder. */
inline world_pause() {
    atomic { stops++; save_begin() };
    if
    :: overdue > 0 && !broken(stop_while_overdue) ->
        other = (self + 1) % threads;
        send_interrupt(false)
    :: else ->
        hold_sleepers();
        if
        :: waits -> waits = false; pause_others()
        :: else -> invite(1)
        fi
    fi;
    atomic { save_end(); stop_lock = false }
}

/* ---- What threads do. ---- */

/* The roles that a thread may play, any number of times and in any order. */
#define STOPPER 1
#define RUNNER 2
#define BLOCKER 4
#define IDLER 8
#define SLEEPER 16

#define plays(role) (roles & (role) && !has_lock)
#define may_stop (plays(STOPPER) && stops < most_stops)
#define take_stop_lock() stop_lock = true; has_lock = true

#define touch_objects() atomic { forbid(runs_in_pause, paused); saved[self] = false }

inline update_two_words(depth) {
    atomic { plays(RUNNER) -> depth++; touch_objects(); half_done[self] = true };
    atomic { touch_objects(); half_done[self] = false; depth-- }
}

inline blocking_region() {
    flush_interrupt();
    in_blocking_call[self] = true;
    in_blocking_call[self] = false
}

/* The host's own waits, of which Weft knows nothing: one on a futex, and then one that a signal would
 * interrupt. */
inline sleep_and_poll() {
    in_futex[self] = true;
    atomic { (!is_held[self] || broken(sleeper_not_held)) && !pending[self] -> in_futex[self] = false };
    in_blocking_call[self] = true;
    in_blocking_call[self] = false
}

/* The record passes to a new thread. */
inline depart_and_arrive() {
    unless_broken(departure_unflushed, flush_interrupt());
    atomic { critical_end_no_poll(); departed[self] = true; pending[self] = false };
    atomic { departed[self] = false; critical_begin() }
}

/* Its end is a tight loop, which never calls Weft again. */
proctype thread(byte self, roles, threads) provided (!handling[self]) {
    byte seen, late, other, before;
    bool waits, has_lock;
    do
    :: has_lock -> has_lock = false; world_pause()
    :: atomic { may_stop && !stop_lock -> take_stop_lock() }
    :: atomic { plays(RUNNER) -> touch_objects() }
    :: update_two_words(critical[self])
    :: update_two_words(host_critical[self])
    :: plays(RUNNER) && world_wants() -> safepoint()
    :: plays(SLEEPER) -> sleep_and_poll()
    :: atomic { plays(BLOCKER | IDLER) -> save_begin() };
        enter_safe();
        if
        :: plays(BLOCKER) -> blocking_region()
        :: plays(BLOCKER) -> depart_and_arrive()
        :: plays(IDLER) -> world_help() /* it may wake long after the pause */
        :: atomic { may_stop && !stop_lock -> take_stop_lock() }
        fi;
        leave_safe();
        save_end()
    :: atomic { !has_lock -> touch_objects() }; break
    od
}

/* It may pick a thread that has long since stopped running, or left. */
proctype dump(byte self, other) { send_interrupt(true) }

init {
    atomic {
        for (each : 0 .. THREADS - 1) { state[each] = RUNNING };
        if
        ::  most_stops = 2;
            run thread(0, STOPPER, 2);
            run thread(1, STOPPER | RUNNER | BLOCKER | IDLER, 2)
        ::  most_stops = 1;
            run thread(0, STOPPER, 3);
            run thread(1, RUNNER, 3);
            run thread(2, IDLER, 3)
        ::  most_stops = 1;
            run thread(0, STOPPER, 2);
            run thread(1, RUNNER | BLOCKER, 2);
            run dump(2, 1)
        ::  most_stops = 2;
            is_quiet = true;
            run thread(0, STOPPER, 2);
            run thread(1, RUNNER | IDLER | SLEEPER, 2)
        fi
    }
}
