/* Levels, time slices and loans: sched/run/monitor.[ch], with core.c and worker_loop.c. There is
 * one core. A plain thread brings work of several levels, and any task may run or block for ever.
 * When nothing can move any more, work may be waiting only if the limits allow no core for it.
 *
 * Queues are only counted, and waking a worker is one step: sleep.pml shows that much. The
 * monitor's alarm holds no time, but the level whose longest interval it is set for.
 *
 * broken: no_arming_without_core  work_left_waiting
 * broken: no_arming_for_pinned    pinned_task_left_waiting
 * broken: no_sharing_after_loan   work_left_waiting
 * broken: no_recheck_after_tick   work_left_waiting
 * broken: armed_for_any_level     tick_too_late
 * broken: holder_checked_first    loan_outlives_core
 * broken: relaxed_release         loan_outlives_core
 * broken: offers_use_any_loan     offer_on_lent_core
 */
#define PLAIN 2
#define SERVICE 3
#define THREADS 4

#define IS_HELD(thread) (thread)
#define WORDS 3
#include "memory.pml"

#define WOKEN 0
#define BATCH 1
#define OFFER 2
#define LEVELS 3

#define LOAN_NONE 0
#define LOAN_WOKEN 1
#define LOAN_BATCH 2
#define LOAN_ANY 3

/* Small enough to be reached. */
#define MOST_LENT_TO_BATCH 1
#define MOST_LENT_TO_WOKEN 2

mtype = { busy, blocked };
mtype = { spawning, looping, pinning };

hidden byte work_left_waiting, pinned_task_left_waiting, tick_too_late, loan_outlives_core,
    loans_miscounted, cores_miscounted, offer_on_lent_core;

byte taken, searching, limit[LEVELS] = 1, loans[LOAN_ANY + 1];
byte awaited = LEVELS; /* the level at which the plain thread queues for a core */
bool lock, is_idle[PLAIN] = true, unparked[PLAIN + 1];
byte queued[LEVELS];

byte loan[PLAIN + 1];
bool slice_is_new[PLAIN + 1] = true; /* core.slices != monitor.slices */
mtype doing[PLAIN + 1];              /* what the kernel would say of the thread's task, or 0 */
byte armed_for = LEVELS, alarm = LEVELS;

bool is_before_tick; /* the run stops short of the next tick, to see how soon that would come */

mtype scenario;
byte long_slices; /* how many more tasks may end after they have earned a loan */

#define at_most(value, most) ((value) < (most) -> (value) : (most))
#define cores_free(level) (taken < limit[level])
#define core_levels \
    ((taken <= limit[WOKEN]) + (taken <= limit[BATCH]) + (taken <= limit[OFFER]))
#define first_queued \
    (queued[WOKEN] -> WOKEN : (queued[BATCH] -> BATCH : (queued[OFFER] -> OFFER : LEVELS)))
#define first_waiting at_most(first_queued, awaited)
#define batch_waits (queued[BATCH] || awaited == BATCH)

/* The compare-and-swap and weft__alarm_advance are one step, since a late alarm is only late. */
inline monitor_arm(wanted) {
    when(wanted < armed_for && (armed_for == LEVELS || !broken(armed_for_any_level)),
         armed_for = wanted; alarm = at_most(alarm, wanted))
}

/* ---- core.c. `level` is that of the work in question. ---- */

inline end_idleness(worker) {
    is_idle[worker] = false; searching++; taken++; unparked[worker] = true
}

inline arm_for_level() {
    atomic { unless_broken(no_arming_without_core, monitor_arm(level)); level = 0 }
}

inline wake_for() {
    if
    :: rmw_when(!lock && cores_free(level),
                when(searching == 0 && (is_idle[0] || is_idle[1]),
                     if :: is_idle[0] -> end_idleness(0) :: else -> end_idleness(1) fi);
                level = 0)
    :: drained && !lock && !cores_free(level) -> arm_for_level()
    fi
}

inline cores_notify() {
    if
    :: cores_free(level) -> wake_for()
    :: else -> arm_for_level()
    fi
}

inline recheck_queues() {
    if
    :: atomic { searching == 0 && first_queued < LEVELS -> level = first_queued }; cores_notify()
    :: else
    fi
}

#define can_serve (awaited < LEVELS && cores_free(awaited))

inline serve_pinned() {
    if
    :: rmw_when(!lock && can_serve, awaited = LEVELS; taken++; unparked[PLAIN] = true)
    :: !can_serve
    fi
}

inline share_free_cores() {
    when(awaited < LEVELS, if :: recheck_queues() :: true fi; serve_pinned());
    recheck_queues()
}

inline set_limits() {
    limit[WOKEN] = 1 + loans[LOAN_ANY] +
                   at_most(loans[LOAN_BATCH] + loans[LOAN_WOKEN], MOST_LENT_TO_WOKEN);
    limit[BATCH] = 1 + loans[LOAN_ANY] + at_most(loans[LOAN_BATCH], MOST_LENT_TO_BATCH);
    limit[OFFER] = (broken(offers_use_any_loan) -> limit[BATCH] : 1 + loans[LOAN_ANY])
}

/* Gives the thread the loan `next`. The loan is stored before is_held is read, and core_release
 * does the opposite. So one of the two takes back a loan that comes as the core goes. */
inline core_set_loan(thread) {
    rmw_when(!lock, lock = true;
             when(broken(holder_checked_first) && !load(IS_HELD(thread)), next = LOAN_NONE));
    atomic { before = loan[thread]; loan[thread] = next };
    when(next && !broken(holder_checked_first) && !load(IS_HELD(thread)),
         atomic { next = LOAN_NONE; loan[thread] = LOAN_NONE });
    atomic {
        forbid(loans_miscounted, before && loans[before] == 0);
        when(before, loans[before]--);
        when(next, loans[next]++);
        set_limits();
        lock = false
    };
    if
    :: atomic { next > before -> next = 0; before = 0 };
        unless_broken(no_sharing_after_loan, share_free_cores())
    :: atomic { next < before -> next = 0; before = 0 }; recheck_queues()
    :: atomic { next == before -> next = 0; before = 0 }
    fi
}

inline slice_end() {
    atomic { slice_is_new[self] = true; doing[self] = 0 };
    when(loan[self], core_set_loan(self))
}

inline core_release() {
    store_unless_broken(relaxed_release, IS_HELD(self), false);
    slice_end();
    rmw(taken--);
    share_free_cores()
}

inline park() { rmw_when(unparked[self], unparked[self] = false; memory[IS_HELD(self)] = true) }

inline core_regain(at) {
    rmw_when(!lock, awaited = at);
    serve_pinned();
    when(awaited == at && !broken(no_arming_for_pinned), atomic { monitor_arm(at) });
    park()
}

/* ---- worker_loop.c. `work` is the level of what the worker has taken, or LEVELS. ---- */

inline queue_push(at) { rmw(queued[at]++; level = at); cores_notify() }

#define take(at) rmw_when(at < levels && queued[at], queued[at]--; work = at; levels = 0)

/* It may miss anything. */
inline queue_take() {
    levels = core_levels;
    if
    :: take(WOKEN)
    :: take(BATCH)
    :: take(OFFER); forbid(offer_on_lent_core, scenario == looping && doing[PLAIN] == busy)
    :: levels = 0
    fi
}

/* A task runs for ever, blocks for ever, runs long enough for a loan, or ends at once. */
inline run_task() {
    if
    :: atomic { doing[self] = busy; work = LEVELS }; goto stay
    :: atomic { scenario != looping -> doing[self] = blocked; work = LEVELS }; goto stay
    :: atomic { long_slices > 0 -> long_slices--; doing[self] = busy; work = LEVELS }
    :: work = LEVELS
    fi;
    slice_end()
}

/* One turn of the loop is one search, which ends with work or in idleness. */
proctype worker(byte self) {
    byte level, levels, next, before, work = LEVELS;
    park();
    do
    ::  queue_take();
        if
        :: work == LEVELS ->
            rmw_when(!lock, is_idle[self] = true); rmw(searching--); core_release(); park()
        :: else ->
            rmw(searching--; work = at_most(work, BATCH)); /* a thief counts as batch work */
            recheck_queues();
            if
            :: work < core_levels -> run_task()
            :: else -> queue_push(work); work = LEVELS
            fi;
            rmw(searching++)
        fi
    od;
stay:
    skip
}

/* ---- monitor.c ---- */

#define sample(thread, batch_work_waits) \
    (doing[thread] == blocked -> LOAN_ANY : (doing[thread] != busy -> LOAN_NONE : \
        (batch_work_waits || loan[thread] == LOAN_BATCH -> LOAN_BATCH : LOAN_WOKEN)))

inline check_slice(thread) {
    atomic {
        if
        :: memory[IS_HELD(thread)] && slice_is_new[thread] -> slice_is_new[thread] = false
        :: memory[IS_HELD(thread)] && !slice_is_new[thread] -> next = sample(thread, saw_batch)
        :: else
        fi;
        changes = next != loan[thread];
        when(!changes, next = 0)
    };
    when(changes, changes = false; core_set_loan(thread))
}

/* Such a tick would only arm the monitor again. It is put off, so that the model comes to rest. */
#define is_settled(thread) (loan[thread] == sample(thread, batch_waits))
#define tick_is_in_vain (first_waiting < LEVELS && is_settled(0) && is_settled(1) && is_settled(2))

proctype monitor(byte self) {
    byte level, next, before, each;
    bool saw_batch, changes;
    do
    ::  atomic {
            alarm < LEVELS && !tick_is_in_vain;
            alarm = LEVELS;
            saw_batch = batch_waits;
            each = (first_waiting < LEVELS -> PLAIN + 1 : 0)
        };
        do
        :: atomic { each > 0 -> each-- }; check_slice(each)
        :: atomic { each == 0 -> saw_batch = false; armed_for = LEVELS }; break
        od;
        level = (broken(no_recheck_after_tick) -> LEVELS : first_waiting);
        atomic { monitor_arm(level); level = 0 }
    ::  atomic { alarm < LEVELS && scenario == looping -> is_before_tick = true }; break
    od
}

/* ---- The scenarios. ---- */

proctype plain(byte self, first, second) {
    byte level, next, before;
    in_scenario(looping, rmw(memory[IS_HELD(self)] = true; taken++; doing[self] = busy));
    queue_push(first);
    if
    :: scenario == pinning -> core_regain(second); doing[self] = busy
    :: else -> queue_push(second)
    fi
}

#define choose(name, one, two, slices) \
    scenario = name; first = one; second = two; long_slices = slices
#define sum(term) (term(0) + term(1) + term(PLAIN))
#define holds(thread) memory[IS_HELD(thread)]
#define is_busy(thread) (doing[thread] == busy)
#define has_loan(thread) (loan[thread] != LOAN_NONE)
#define has_stray_loan(thread) (has_loan(thread) && !holds(thread))

/* With one core, every busy task needs a loan before more work can start. */
#define deserves_core(level) \
    (sum(is_busy) <= (level == WOKEN -> MOST_LENT_TO_WOKEN : \
                      (level == BATCH -> MOST_LENT_TO_BATCH : 0)))

init {
    byte first, second;
    atomic {
        if
        :: choose(spawning, BATCH, WOKEN, 1)
        :: choose(spawning, WOKEN, OFFER, 1)
        :: choose(looping, OFFER, WOKEN, 1)
        :: choose(looping, OFFER, BATCH, 0)
        :: choose(looping, BATCH, BATCH, 0)
        :: choose(pinning, BATCH, WOKEN, 1)
        :: choose(pinning, WOKEN, BATCH, 1)
        fi;
        run worker(0); run worker(1); run plain(PLAIN, first, second); run monitor(SERVICE)
    };
    atomic {
        timeout;
        forbid(cores_miscounted, taken != sum(holds) || searching > 0 || lock);
        forbid(loans_miscounted,
               loans[LOAN_WOKEN] + loans[LOAN_BATCH] + loans[LOAN_ANY] != sum(has_loan));
        forbid(loan_outlives_core, sum(has_stray_loan) > 0);
        forbid(pinned_task_left_waiting, awaited < LEVELS && deserves_core(awaited));
        /* Without an idle worker, the service thread adds one: see sleep.pml. */
        when(is_idle[0] || is_idle[1],
             forbid(work_left_waiting,
                    !is_before_tick && first_queued < LEVELS && deserves_core(first_queued));
             forbid(tick_too_late, alarm < LEVELS && alarm > first_waiting))
    };
    do
    :: timeout /* sleep is no deadlock */
    od
}
