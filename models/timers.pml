/* sched/run/timer.c, with the alarms and the loop of service.c. Two threads each add a timer to one
 * of two heaps, and may remove it again. Time may pass at any moment, or stop for good. When
 * nothing can move any more, no timer may be overdue. All accesses are seq_cst or under a lock.
 *
 * broken: alarm_before_due       timer_never_fires
 * broken: alarm_replaced         timer_never_fires
 * broken: no_alarm_after_firing  timer_never_fires
 * broken: no_second_reading      timer_never_fires
 */
#include "notation.pml"

#define LAST_TIME 2
#define FOREVER 255

hidden byte timer_never_fires;

byte now;
byte timer[2], heap_of[2]; /* each thread's deadline, or 0 if its timer is in no heap */
byte due[2];
byte alarm, sleeps_until, wake_ups;

#define sooner(one, other) (one != 0 && (other == 0 || one < other) -> one : other)
#define deadline_in(heap, thread) (heap_of[thread] == heap -> timer[thread] : 0)
#define earliest(heap) sooner(deadline_in(heap, 0), deadline_in(heap, 1))
#define earliest_deadline (alarm -> alarm : FOREVER)

inline alarm_advance() {
    if
    :: atomic { alarm == 0 || deadline < alarm || broken(alarm_replaced) -> alarm = deadline };
        when(deadline < sleeps_until, wake_ups++)
    :: else
    fi
}

active [2] proctype task() {
    byte deadline, heap;
    bool is_sooner;
    atomic { select(deadline : 1 .. LAST_TIME); select(heap : 0 .. 1) };
    when(broken(alarm_before_due), alarm_advance());
    atomic { /* weft__timer_add */
        timer[_pid] = deadline;
        heap_of[_pid] = heap;
        is_sooner = due[heap] == 0 || deadline < due[heap];
        when(is_sooner, due[heap] = deadline)
    };
    when(is_sooner && !broken(alarm_before_due), alarm_advance());
    if
    :: timer[_pid] = 0 /* weft__timer_remove */
    :: true
    fi
}

/* FIRED_AT_ONCE is 1 here. */
inline fire_some() {
    atomic {
        when(earliest(heap) != 0 && earliest(heap) <= began,
             if
             :: deadline_in(heap, 0) == earliest(heap) -> timer[0] = 0
             :: else -> timer[1] = 0
             fi);
        due[heap] = earliest(heap)
    }
}

inline fire_due() {
    began = now;
    for (heap : 0 .. 1) {
        when(due[heap] != 0 && due[heap] <= began, fire_some());
        deadline = due[heap];
        when(deadline != 0 && !broken(no_alarm_after_firing), alarm_advance())
    }
}

active proctype service() {
    byte seen, deadline, began, heap;
    do
    ::  seen = wake_ups;
        deadline = alarm;
        if
        :: atomic { deadline != 0 && deadline <= now && alarm == deadline -> alarm = 0 }; fire_due()
        :: else
        fi;
        atomic { deadline = earliest_deadline; began = 0; heap = 0 };
        sleeps_until = deadline;
        if
        :: earliest_deadline == deadline || broken(no_second_reading) ->
end:        wake_ups != seen || now >= deadline
        :: else
        fi;
        sleeps_until = 0
    od
}

active proctype clock() {
    do
    :: now < LAST_TIME -> now++
    :: break
    od;
    timeout;
    forbid(timer_never_fires, (timer[0] && timer[0] <= now) || (timer[1] && timer[1] <= now))
}
