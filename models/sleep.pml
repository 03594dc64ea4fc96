/* sched/run/core.c and parker.c, with their callers in queue.c, worker_loop.c, mailbox.h, monitor.c
 * and service.c. Two workers start asleep, a plain thread brings work according to one of several
 * scenarios, and any task may run for ever. When nothing can move any more, no work may be waiting
 * while a core is free. A scenario leaves out the steps on variables that it never changes.
 *
 * No core is lent here, so all levels are alike, and the monitor is not armed for want of a core.
 * slices.pml covers that, and poller.pml covers sleeping in the poller.
 *
 * broken: relaxed_push           work_left_waiting
 * broken: no_recheck_when_idle   work_left_waiting
 * broken: no_recheck_after_find  work_left_waiting
 * broken: relaxed_disarming      work_left_waiting
 * broken: no_mailbox_check       message_left_waiting
 * broken: queuer_never_serves    pinned_task_left_waiting
 * broken: no_notify_at_task_end  interactive_task_starved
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

#define UNPARKED 1
#define EXIT 4
#define ASLEEP 16

mtype = { mailbox_closed, mailbox_open, mailbox_full, ordinary, interactive, message_marker };
mtype = { spawning, waking, pinning, messaging, blocking, interacting, closing };

hidden byte work_left_waiting, pinned_task_left_waiting, message_left_waiting,
    interactive_task_starved, cores_miscounted, worker_outlives_close;

byte count, taken, searching, queued; /* only the plain thread ever queues */
bool lock, closed;
byte idle[WORKERS], idlers; /* the list, oldest first */
byte parker[PLAIN + 1];
bool asleep[PLAIN + 1]; /* in the kernel */

/* Work is only counted, and taking it is one step: deque.pml shows that much. */
byte shared, interactive_queued, interactive_running;
bool run_next[WORKERS], blocked[WORKERS];
mtype mailbox[WORKERS] = mailbox_closed;
bool alarm_set, add_worker;
byte workers;

byte actions;       /* how many more times a task may do more than run */
byte busy, ended; /* threads that keep a core for ever, and workers that have ended */

/* Locking empties the buffer, and a late unlock only delays others, so that is not buffered. */
#define spin_lock() rmw_when(!lock, lock = true)
#define spin_unlock() lock = false

#define deque_filled(thread) (load(LENGTH(thread)) > 0)

/* No scenario uses both of the shared queues, so they are read in one step. */
#define if_queues_lack_work(statements) \
    or_else(deque_filled(0), or_else(deque_filled(1), or_else(deque_filled(PLAIN), \
        or_else(shared || interactive_queued, statements))))

inline monitor_arm() {
    when(!load(ARMED), rmw(alarm_set = alarm_set || !memory[ARMED]; memory[ARMED] = true))
}

/* ---- core.c. `other` is the thread that is being woken. ---- */

inline parker_signal(bits) {
    if
    :: rmw_when(parker[other] & ASLEEP, parker[other] = parker[other] | bits);
        atomic { asleep[other] = false; other = 0 }
    :: rmw_when(!(parker[other] & ASLEEP), parker[other] = parker[other] | bits; other = 0)
    fi
}

/* Leaves the enclosing block if the answer is no. */
inline has_core_for() {
    if
    :: taken < count
    :: taken >= count && scenario != interacting -> break
    :: taken >= count && scenario == interacting ->
        need(interactive_queued); need(interactive_running == 0)
    fi
}

inline unlist(whom) {
    other = whom;
    idlers--;
    idle[0] = (idle[0] == other -> idle[1] : idle[0]);
    idle[1] = 0;
    store(IS_IDLE(other), false)
}

/* The rest of end_idleness, with the unlock and the unpark that always follow it. */
inline count_and_unpark() {
    rmw(searching++);
    rmw(taken++; spin_unlock());
    parker_signal(UNPARKED)
}

inline wake_for() {
    spin_lock();
    block(need(searching == 0); has_core_for(); needed = true);
    if
    :: atomic { needed && idlers > 0 -> needed = false; unlist(idle[idlers - 1]) };
        count_and_unpark()
    :: atomic { needed && idlers == 0 -> needed = false; spin_unlock() };
        rmw(add_worker = workers < WORKERS)
    :: atomic { !needed -> spin_unlock() }
    fi
}

inline core_wake_worker(whom) {
    spin_lock();
    if
    :: atomic { load(IS_IDLE(whom)) -> unlist(whom) }; count_and_unpark()
    :: atomic { !load(IS_IDLE(whom)) -> spin_unlock() }
    fi
}

inline cores_notify() { block(has_core_for(); need(searching == 0); wake_for()) }

inline serve_pinned() {
    block(need(queued > 0);
          need(taken < count);
          spin_lock();
          or_else(taken < count && queued > 0, spin_unlock(); break);
          rmw(queued--);
          rmw(taken++; spin_unlock(); other = PLAIN);
          parker_signal(UNPARKED))
}

inline recheck_queues() { block(need(searching == 0); if_queues_lack_work(break); cores_notify()) }

/* weft__core_reclaim up to its last check of the queues. Unpinned work may always go first. */
inline free_core() {
    rmw(taken--);
    in_scenario(pinning, if :: queued > 0 -> recheck_queues() :: true fi; serve_pinned())
}

inline core_reclaim() { free_core(); recheck_queues() }

inline core_release() { has_core = false; core_reclaim() }

inline park() {
    do
    ::  if
        :: rmw_when(parker[self] == 0, parker[self] = ASLEEP);
            atomic { asleep[self] = parker[self] == ASLEEP; !asleep[self] }
        :: rmw_when(parker[self] != 0, parker[self] = parker[self] | ASLEEP)
        fi;
        if
        :: rmw_when(parker[self] == ASLEEP, parker[self] = 0)
        :: rmw_when(parker[self] != ASLEEP, has_core = parker[self] & UNPARKED; parker[self] = 0);
            break
        fi
    od
}

inline core_regain() {
    spin_lock();
    rmw(queued++; spin_unlock());
    unless_broken(queuer_never_serves, serve_pinned());
    park()
}

inline core_search_end() {
    rmw(searching--);
    unless_broken(no_recheck_after_find, recheck_queues())
}

/* It leaves has_core false if the worker is to end. */
inline core_go_idle() {
    spin_lock();
    atomic {
        was_closed = closed;
        store(IS_IDLE(self), !closed);
        when(!closed, idle[idlers] = self; idlers++);
        spin_unlock()
    };
    in_scenario(messaging,
                when(mailbox[self] == mailbox_full && !broken(no_mailbox_check),
                     core_wake_worker(self)));
    when(has_core, rmw(searching--); has_core = false; free_core());
    unless_broken(no_recheck_when_idle, recheck_queues());
    when(!was_closed, park())
}

inline cores_close() {
    spin_lock();
    closed = true;
    do
    :: atomic { idlers > 0 -> unlist(idle[0]) }; parker_signal(EXIT)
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
#define take_from_fifos \
    :: take(shared, shared--, ordinary) \
    :: take(interactive_queued, interactive_queued--, interactive); rmw(interactive_running++)

/* ---- worker_loop.c ---- */

/* Passes that find nothing change nothing, so one stands for all. It may miss anything, which
 * covers a lost race, the end of its spin budget, and giving way. */
inline search() {
    if
    :: mailbox[self] == mailbox_full -> work = message_marker
    take_from_fifos
    :: steal(0)
    :: steal(1)
    :: steal(PLAIN)
    :: take(run_next[1 - self], run_next[1 - self] = false, ordinary)
    :: true
    fi
}

inline find_work() {
    gives_way = !has_core;
    when(!gives_way && scenario == pinning, gives_way = queued > 0);
    when(!gives_way, gives_way = taken > count);
    if
    :: !gives_way ->
        if
        take_from_fifos
        :: take(run_next[self], run_next[self] = false, ordinary)
        :: steal(self)
        :: !run_next[self] && !deque_filled(self)
        fi
    :: else
    fi;
    if
    :: !work ->
        in_scenario(messaging,
                    when(mailbox[self] == mailbox_closed, rmw(mailbox[self] = mailbox_open)));
        when(has_core, rmw(searching++));
        do
        :: !gives_way -> search(); gives_way = true
        :: gives_way && !work -> core_go_idle(); when(!has_core, goto leave); gives_way = false
        :: gives_way && work -> break
        od;
        core_search_end()
    :: else
    fi;
    gives_way = false
}

inline task_for() {
    in_scenario(messaging,
                rmw(has_message = mailbox[self] == mailbox_full; mailbox[self] = mailbox_closed));
    when(work == ordinary && (has_message || taken > count),
         work = (has_message -> message_marker : 0); queue_push());
    has_message = false
}

#define action(name) atomic { scenario == name && actions > 0 -> actions-- }

inline run_task() {
    if
    :: action(spawning); queue_push()
    :: action(waking); rmw(run_next[self] = true); monitor_arm()
    :: action(blocking); rmw(blocked[self] = true); monitor_arm(); goto stay
    :: true
    fi;
    if
    :: atomic { scenario != closing -> busy++ }; goto stay
    :: work == interactive ->
        rmw(interactive_running--);
        when(interactive_queued && !broken(no_notify_at_task_end), cores_notify())
    :: work != interactive
    fi;
    work = 0
}

proctype worker(byte self, scenario) {
    byte other, work;
    bool needed, has_core, has_message, gives_way, was_closed;
    do
    :: find_work(); task_for(); when(work, run_task())
    od;
leave:
    ended++;
stay:
    work = 0
}

/* ---- monitor.c and service.c ---- */

inline check_thread(thread) {
    if
    :: scenario == waking ->
        block(need(run_next[thread]); need(taken < count);
              rmw(needed = run_next[thread]; run_next[thread] = false);
              need(needed);
              rmw(shared++; needed = false);
              cores_notify())
    :: scenario == blocking ->
        when(blocked[thread], rmw(blocked[thread] = false); core_reclaim())
    fi
}

inline recheck_thread(thread) {
    when(run_next[thread] || blocked[thread], monitor_arm())
}

inline tick() {
    do
    :: check_thread(each); each = 1 - each; when(each == 0, break)
    od;
    store_unless_broken(relaxed_disarming, ARMED, false);
    recheck_thread(0); recheck_thread(1)
}

inline add_a_worker() {
    spin_lock();
    atomic { needed = idlers == 0; spin_unlock() };
    block(need(needed); need(searching == 0); if_queues_lack_work(break); has_core_for();
          need(workers < WORKERS);
          atomic { run worker(workers, scenario); workers++ });
    needed = false
}

/* Such a tick would only arm the monitor again. It is put off, so that the model comes to rest. */
#define tick_is_in_vain ((run_next[0] || run_next[1]) && taken >= count)

proctype service(byte self, scenario) {
    byte other, each;
    bool needed;
    do
    :: atomic { alarm_set && !tick_is_in_vain -> alarm_set = false }; tick()
    :: rmw_when(add_worker, add_worker = false); add_a_worker()
    od
}

/* ---- The scenarios. ---- */

inline mailbox_send(to) {
    if
    :: rmw_when(mailbox[to] == mailbox_open, mailbox[to] = mailbox_full);
        when(load(IS_IDLE(to)), core_wake_worker(to))
    :: mailbox[to] != mailbox_open
    fi
}

proctype plain(byte self, scenario, tasks) {
    byte other, each;
    bool needed, has_core;
    when(scenario == pinning || scenario == messaging, rmw(taken++); has_core = true);
    do
    :: tasks > 0 -> tasks--; queue_push()
    :: else -> break
    od;
    in_scenario(messaging, mailbox_send(0));
    in_scenario(interacting, for (each : 1 .. 2) { rmw(interactive_queued++); cores_notify() });
    in_scenario(closing, cores_close());
    when(has_core, core_release());
    in_scenario(pinning, core_regain(); busy++)
}

#define choose(name, cores, first_workers, plain_tasks, more) \
    scenario = name; count = cores; workers = first_workers; tasks = plain_tasks; actions = more

init {
    byte self = SERVICE, scenario, tasks;
    atomic {
        if
        :: choose(spawning, 1, 2, 2, 1)
        :: choose(spawning, 2, 2, 2, 1)
        :: choose(waking, 2, 2, 1, 2)
        :: choose(pinning, 1, 2, 2, 0)
        :: choose(messaging, 2, 2, 1, 0)
        :: choose(blocking, 1, 1, 2, 1)
        :: choose(interacting, 1, 2, 1, 0)
        :: choose(closing, 2, 2, 2, 0)
        :: choose(pinning, 2, 2, 1, 0)
        fi;
        run worker(0, scenario);
        when(workers > 1, run worker(1, scenario));
        timeout; /* they are asleep */
        run plain(PLAIN, scenario, tasks);
        run service(SERVICE, scenario)
    };
    atomic {
        timeout;
        forbid(cores_miscounted, taken != busy || searching > 0 || lock);
        forbid(pinned_task_left_waiting, taken < count && queued > 0);
        forbid(message_left_waiting, mailbox[0] == mailbox_full);
        forbid(interactive_task_starved, interactive_queued && interactive_running == 0);
        forbid(worker_outlives_close, closed && ended < workers);
        forbid(work_left_waiting, taken < count && !closed &&
               (deque_filled(0) || deque_filled(1) || deque_filled(PLAIN) || shared ||
                interactive_queued || run_next[0] || run_next[1]))
    };
    do
    :: timeout /* sleep is no deadlock */
    od
}
