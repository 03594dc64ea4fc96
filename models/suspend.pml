/* A task's `wait.state` in sched/run/suspend.c, with the trims of trim.c. A task waits for two
 * wakers in turn, and trims come whenever one has been asked for. The task must never be queued
 * twice or run while a trim uses its stack. When nothing can move any more, it has seen every
 * wake-up, and if it still waits, its stack has been trimmed in this wait. All accesses are
 * seq_cst.
 *
 * broken: waker_ignores_hold     runs_while_held
 * broken: let_go_overwrites      wake_up_lost
 * broken: flag_read_first        stack_never_trimmed
 * broken: removed_after_marking  stack_never_trimmed
 */
#include "notation.pml"

mtype = { awake, woken, suspended, marked, held };

hidden byte runs_while_held, queued_twice, wake_up_lost, stack_never_trimmed;

mtype state = awake;
bool is_trim_candidate;  /* the task's flag */
bool is_in_table; /* of candidate tasks; setting it also asks for a trim */
bool is_queued;
byte posted, seen; /* what the task waits for */

bool stack_is_in_use, is_trimmed; /* for the checks only */

#define change_state(from, to) atomic { state == from -> state = to }

inline queue_push() { atomic { forbid(queued_twice, is_queued); is_queued = true } }

inline add_candidate() { is_trim_candidate = true; is_in_table = true }

inline remove_candidate() { is_in_table = false; when(is_trim_candidate, is_trim_candidate = false) }

/* weft__suspend_commit runs on the next stack, so the task may be resumed before it ends. */
proctype commit() {
    bool was_candidate = is_trim_candidate && broken(flag_read_first);
    if
    :: change_state(awake, suspended);
        when(!broken(flag_read_first), was_candidate = is_trim_candidate);
        when(!was_candidate, add_candidate())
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
        unless_broken(removed_after_marking, remove_candidate());
        if
        :: change_state(marked, held);
            stack_is_in_use = true;
            atomic { stack_is_in_use = false; is_trimmed = true };
            suspend_let_go()
        :: state != marked ->
            if
            :: change_state(suspended, marked); add_candidate()
            :: state != suspended
            fi
        fi;
        when(broken(removed_after_marking), remove_candidate())
    od
}

init {
    timeout;
    forbid(wake_up_lost, seen != posted);
    forbid(stack_never_trimmed, !is_trimmed)
}
