/* A task's `wait.state` in sched/run/suspend.c, with the trims of trim.c. A task waits for two
 * wakers in turn, and trims come whenever one has been asked for. The task must never be queued
 * twice or run while a trim uses its stack. When nothing can move any more, it has seen every
 * wake-up, and if it still waits, its stack has been trimmed in this wait. All accesses are
 * seq_cst.
 *
 * broken: waker_ignores_hold     runs_while_held
 * broken: let_go_overwrites      wake_up_lost
 * broken: watch_read_first       stack_never_trimmed
 * broken: unwatch_after_marking  stack_never_trimmed
 */
#include "notation.pml"

mtype = { awake, woken, suspended, marked, held };

hidden byte runs_while_held, queued_twice, wake_up_lost, stack_never_trimmed;

mtype state = awake;
bool is_watched;  /* the task's flag */
bool is_in_table; /* of watched tasks; setting it also asks for a trim */
bool is_queued;
byte posted, seen; /* what the task waits for */

bool stack_is_in_use, is_trimmed; /* for the checks only */

#define change_state(from, to) atomic { state == from -> state = to }

inline queue_push() { atomic { forbid(queued_twice, is_queued); is_queued = true } }

inline trim_watch() { is_watched = true; is_in_table = true }

inline unwatch() { is_in_table = false; when(is_watched, is_watched = false) }

/* weft__suspend_commit runs on the next stack, so the task may be resumed before it ends. */
proctype commit() {
    bool was_watched = is_watched && broken(watch_read_first);
    if
    :: change_state(awake, suspended);
        when(!broken(watch_read_first), was_watched = is_watched);
        when(!was_watched, trim_watch())
    :: state != awake -> queue_push()
    fi
}

active proctype task() {
    do
    ::  seen = posted;
        run commit();
end:    atomic { is_queued -> is_queued = false; is_trimmed = false };
        forbid(runs_while_held, stack_is_in_use);
        state = awake
    od
}

active [2] proctype waker() {
    mtype was;
    posted++;
    atomic { was = state; state = woken };
    when(was == suspended || was == marked || (was == held && broken(waker_ignores_hold)),
         queue_push())
}

inline suspend_let_go() {
    if
    :: atomic { state == held || broken(let_go_overwrites) -> state = suspended }
    :: else -> unless_broken(waker_ignores_hold, queue_push())
    fi
}

active proctype trim() {
end:
    do
    ::  is_in_table;
        unless_broken(unwatch_after_marking, unwatch());
        if
        :: change_state(marked, held);
            stack_is_in_use = true;
            atomic { stack_is_in_use = false; is_trimmed = true };
            suspend_let_go()
        :: state != marked ->
            if
            :: change_state(suspended, marked); trim_watch()
            :: state != suspended
            fi
        fi;
        when(broken(unwatch_after_marking), unwatch())
    od
}

init {
    timeout;
    forbid(wake_up_lost, seen != posted);
    forbid(stack_never_trimmed, !is_trimmed)
}
