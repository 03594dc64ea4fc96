/* sched/run/core.c, with what calls it in queue.c, run.c, mail.h, monitor.c and service.c. Two workers
 * start asleep, a plain thread brings work as one of several stories has it, and any task may run
 * for ever. When nothing can move any more, no work may be waiting beside a free core. Steps on
 * words that a story never changes are left out of it.
 *
 * broken: relaxed_push         work_left_waiting
 * broken: no_last_look         work_left_waiting
 * broken: no_look_after_find   work_left_waiting
 * broken: relaxed_disarming    work_left_waiting
 * broken: no_look_at_mail      mail_left_waiting
 * broken: queuer_never_serves  pinned_task_left_waiting
 * broken: no_word_at_its_end   interactive_task_starved
 */
#define WORKERS 2
#define PLAIN 2
#define SERVICE 3
#define THREADS 4

#define LENGTH(thread) (thread) /* of its deque */
#define IS_IDLE(worker) (3 + worker)
#define ARMED 5
#define WORDS 6
#include "memory.pml"

#define RUNG 1
#define CLOSE 4
#define ASLEEP 16

mtype = { mail_closed, mail_open, mail_loop, ordinary, interactive, the_mail };
mtype = { spawning, waking, pinning, mailing, blocking, interacting, closing };

hidden byte work_left_waiting, pinned_task_left_waiting, mail_left_waiting,
    interactive_task_starved, cores_miscounted, worker_outlives_close;

byte count, taken, searching, queued; /* only the plain thread ever queues */
bool lock, closed;
byte idle[WORKERS], idlers; /* the list, oldest first */
byte bell[PLAIN + 1];
bool asleep[PLAIN + 1]; /* in the kernel */

/* Work is only counted, and taking it is one step: deque.pml shows that much. */
byte shared, urgent, urgent_running;
bool woken[WORKERS], blocked[WORKERS];
mtype mail[WORKERS] = mail_closed;
bool alarm_set, add_worker;
byte workers;

byte deeds;       /* how many more times a task may do more than run */
byte busy, ended; /* threads that keep a core for ever, and workers that have ended */

/* Locking empties the buffer, and a late unlock only delays others, so that is not buffered. */
#define spin_lock() rmw_when(!lock, lock = true)
#define spin_unlock() lock = false

#define when(condition, statements) if :: condition -> statements :: else fi
#define or_else(condition, statements) if :: condition :: else -> statements fi
#define in_story(name, statements) when(story == name, statements)

/* A block, which `need` leaves early if its condition is false. */
#define block(statements) do :: statements; break od
#define need(condition) or_else(condition, break)

#define deque_filled(thread) (load(LENGTH(thread)) > 0)

/* No story uses both of the shared queues, so they are read in one step. */
#define if_queues_lack_work(statements) \
    or_else(deque_filled(0), or_else(deque_filled(1), or_else(deque_filled(PLAIN), \
        or_else(shared || urgent, statements))))

inline monitor_arm() {
    when(!load(ARMED), rmw(alarm_set = alarm_set || !memory[ARMED]; memory[ARMED] = true))
}

/* ---- core.c. `other` is the thread that is being woken. ---- */

inline ring(bits) {
    if
    :: rmw_when(bell[other] & ASLEEP, bell[other] = bell[other] | bits);
        atomic { asleep[other] = false; other = 0 }
    :: rmw_when(!(bell[other] & ASLEEP), bell[other] = bell[other] | bits; other = 0)
    fi
}

inline lacks_searcher() {
    if
    :: taken < count
    :: taken >= count && story != interacting -> break
    :: taken >= count && story == interacting -> need(urgent); need(urgent_running == 0)
    fi;
    need(searching == 0)
}

inline unlist(whom) {
    other = whom;
    idlers--;
    idle[0] = (idle[0] == other -> idle[1] : idle[0]);
    idle[1] = 0;
    store(IS_IDLE(other), false)
}

/* The rest of end_idleness, with the unlock and the ring that always follow it. */
inline count_and_ring() {
    rmw(searching++);
    rmw(taken++; spin_unlock());
    ring(RUNG)
}

inline wake_worker() {
    spin_lock();
    block(lacks_searcher(); needed = true);
    if
    :: atomic { needed && idlers > 0 -> needed = false; unlist(idle[idlers - 1]) };
        count_and_ring()
    :: atomic { needed && idlers == 0 -> needed = false; spin_unlock() };
        rmw(add_worker = workers < WORKERS)
    :: atomic { !needed -> spin_unlock() }
    fi
}

inline core_summon(whom) {
    spin_lock();
    if
    :: atomic { load(IS_IDLE(whom)) -> unlist(whom) }; count_and_ring()
    :: atomic { !load(IS_IDLE(whom)) -> spin_unlock() }
    fi
}

inline cores_notify() { block(lacks_searcher(); wake_worker()) }

/* With no extra cores. */
inline cores_lend() {
    block(need(queued > 0);
          need(taken < count);
          spin_lock();
          or_else(taken < count && queued > 0, spin_unlock(); break);
          rmw(queued--);
          rmw(taken++; spin_unlock(); other = PLAIN);
          ring(RUNG))
}

inline look_for_work() {
    block(lacks_searcher();
          if_queues_lack_work(need(story == waking);
                              or_else(woken[0], need(woken[1]));
                              monitor_arm();
                              break);
          wake_worker())
}

/* weft__core_reclaim up to its last look. It may always be the turn of unpinned work. */
inline free_core() {
    rmw(taken--);
    in_story(pinning, if :: queued > 0 -> look_for_work() :: true fi; cores_lend())
}

inline core_reclaim() { free_core(); look_for_work() }

inline core_release() { has_core = false; core_reclaim() }

inline hear_ring_or_close() {
    do
    ::  if
        :: rmw_when(bell[self] == 0, bell[self] = ASLEEP);
            atomic { asleep[self] = bell[self] == ASLEEP; !asleep[self] }
        :: rmw_when(bell[self] != 0, bell[self] = bell[self] | ASLEEP)
        fi;
        if
        :: rmw_when(bell[self] == ASLEEP, bell[self] = 0)
        :: rmw_when(bell[self] != ASLEEP, has_core = bell[self] & RUNG; bell[self] = 0); break
        fi
    od
}

inline core_regain() {
    spin_lock();
    rmw(queued++; spin_unlock());
    unless_broken(queuer_never_serves, cores_lend());
    hear_ring_or_close()
}

inline core_search_end() {
    rmw(searching--);
    unless_broken(no_look_after_find, look_for_work())
}

/* It leaves has_core false if the worker is to end. */
inline core_rest() {
    spin_lock();
    atomic {
        was_closed = closed;
        store(IS_IDLE(self), !closed);
        when(!closed, idle[idlers] = self; idlers++);
        spin_unlock()
    };
    in_story(mailing,
             when(mail[self] == mail_loop && !broken(no_look_at_mail), core_summon(self)));
    when(has_core, rmw(searching--); has_core = false; free_core());
    unless_broken(no_last_look, look_for_work());
    when(!was_closed, hear_ring_or_close())
}

inline cores_close() {
    spin_lock();
    closed = true;
    do
    :: atomic { idlers > 0 -> unlist(idle[0]) }; ring(CLOSE)
    :: atomic { idlers == 0 -> spin_unlock() }; break
    od
}

/* ---- queue.c ---- */

inline queue_push() {
    store_unless_broken(relaxed_push, LENGTH(self), memory[LENGTH(self)] + 1);
    cores_notify()
}

#define take(guard, change, kind) rmw_when(guard, change; work = kind)
#define steal(victim) take(memory[LENGTH(victim)] > 0, memory[LENGTH(victim)]--, ordinary)
#define take_from_lines \
    :: take(shared, shared--, ordinary) \
    :: take(urgent, urgent--, interactive); rmw(urgent_running++)

/* ---- run.c ---- */

/* Passes that find nothing change nothing, so one stands for all. It may miss anything, which
 * covers a lost race, the end of its patience, and giving way. */
inline search() {
    if
    :: mail[self] == mail_loop -> work = the_mail
    take_from_lines
    :: steal(0)
    :: steal(1)
    :: steal(PLAIN)
    :: take(woken[1 - self], woken[1 - self] = false, ordinary)
    :: true
    fi
}

inline find_work() {
    gives_way = !has_core;
    when(!gives_way && story == pinning, gives_way = queued > 0);
    when(!gives_way, gives_way = taken > count);
    if
    :: !gives_way ->
        if
        take_from_lines
        :: take(woken[self], woken[self] = false, ordinary)
        :: steal(self)
        :: !woken[self] && !deque_filled(self)
        fi
    :: else
    fi;
    if
    :: !work ->
        in_story(mailing, when(mail[self] == mail_closed, rmw(mail[self] = mail_open)));
        when(has_core, rmw(searching++));
        do
        :: !gives_way -> search(); gives_way = true
        :: gives_way && !work -> core_rest(); when(!has_core, goto leave); gives_way = false
        :: gives_way && work -> break
        od;
        core_search_end()
    :: else
    fi;
    gives_way = false
}

inline settle_on() {
    in_story(mailing, rmw(has_mail = mail[self] == mail_loop; mail[self] = mail_closed));
    when(work == ordinary && (has_mail || taken > count),
         work = (has_mail -> the_mail : 0); queue_push());
    has_mail = false
}

#define deed(name) atomic { story == name && deeds > 0 -> deeds-- }

inline run_task() {
    if
    :: deed(spawning); queue_push()
    :: deed(waking); rmw(woken[self] = true); when(taken < count, monitor_arm())
    :: deed(blocking); rmw(blocked[self] = true); monitor_arm(); goto stay
    :: true
    fi;
    if
    :: atomic { story != closing -> busy++ }; goto stay
    :: work == interactive ->
        rmw(urgent_running--);
        when(urgent && !broken(no_word_at_its_end), cores_notify())
    :: work != interactive
    fi;
    work = 0
}

proctype worker(byte self, story) {
    byte other, work;
    bool needed, has_core, has_mail, gives_way, was_closed;
    do
    :: find_work(); settle_on(); when(work, run_task())
    od;
leave:
    ended++;
stay:
    work = 0
}

/* ---- monitor.c and service.c ---- */

inline relieve(thread) {
    if
    :: story == waking ->
        block(need(taken < count); need(woken[thread]);
              rmw(needed = woken[thread]; woken[thread] = false);
              need(needed);
              rmw(shared++; needed = false);
              cores_notify())
    :: story == blocking ->
        when(blocked[thread], rmw(blocked[thread] = false); core_reclaim())
    fi
}

inline look_again(thread) {
    block(or_else(blocked[thread], need(woken[thread]); need(taken < count)); monitor_arm())
}

inline tick() {
    do
    :: relieve(each); each = 1 - each; when(each == 0, break)
    od;
    store_unless_broken(relaxed_disarming, ARMED, false);
    look_again(0); look_again(1)
}

inline add_a_worker() {
    spin_lock();
    atomic { needed = idlers == 0; spin_unlock() };
    block(need(needed); lacks_searcher(); if_queues_lack_work(break); need(workers < WORKERS);
          atomic { run worker(workers, story); workers++ });
    needed = false
}

proctype service(byte self, story) {
    byte other, each;
    bool needed;
    do
    :: atomic { alarm_set -> alarm_set = false }; tick()
    :: rmw_when(add_worker, add_worker = false); add_a_worker()
    od
}

/* ---- The stories. ---- */

inline mail_send(to) {
    if
    :: rmw_when(mail[to] == mail_open, mail[to] = mail_loop);
        when(load(IS_IDLE(to)), core_summon(to))
    :: mail[to] != mail_open
    fi
}

proctype plain(byte self, story, tasks) {
    byte other, each;
    bool needed, has_core;
    when(story == pinning || story == mailing, rmw(taken++); has_core = true);
    do
    :: tasks > 0 -> tasks--; queue_push()
    :: else -> break
    od;
    in_story(mailing, mail_send(0));
    in_story(interacting, for (each : 1 .. 2) { rmw(urgent++); cores_notify() });
    in_story(closing, cores_close());
    when(has_core, core_release());
    in_story(pinning, core_regain(); busy++)
}

#define tell(name, cores, first_workers, plain_tasks, more) \
    story = name; count = cores; workers = first_workers; tasks = plain_tasks; deeds = more

init {
    byte self = SERVICE, story, tasks;
    atomic {
        if
        :: tell(spawning, 1, 2, 2, 1)
        :: tell(spawning, 2, 2, 2, 1)
        :: tell(waking, 2, 2, 1, 2)
        :: tell(pinning, 1, 2, 2, 0)
        :: tell(mailing, 2, 2, 1, 0)
        :: tell(blocking, 1, 1, 2, 1)
        :: tell(interacting, 1, 2, 1, 0)
        :: tell(closing, 2, 2, 2, 0)
        :: tell(pinning, 2, 2, 1, 0)
        fi;
        run worker(0, story);
        when(workers > 1, run worker(1, story));
        timeout; /* they are asleep */
        run plain(PLAIN, story, tasks);
        run service(SERVICE, story)
    };
    atomic {
        timeout;
        forbid(cores_miscounted, taken != busy || searching > 0 || lock);
        forbid(pinned_task_left_waiting, taken < count && queued > 0);
        forbid(mail_left_waiting, mail[0] == mail_loop);
        forbid(interactive_task_starved, urgent && urgent_running == 0);
        forbid(worker_outlives_close, closed && ended < workers);
        forbid(work_left_waiting, taken < count && !closed &&
               (deque_filled(0) || deque_filled(1) || deque_filled(PLAIN) || shared || urgent ||
                woken[0] || woken[1]))
    };
    do
    :: timeout /* sleep is no deadlock */
    od
}
