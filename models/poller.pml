/* sched/io/poller.c and watch.c, with sched/run/parker.c and their callers in core.c, worker_loop.c
 * and monitor.c. One task reads from one descriptor, for which a peer brings data. When nothing can
 * move any more, the task may be waiting only if the descriptor is not ready and the poller is
 * attended.
 *
 * All accesses are seq_cst or under a lock, so there are no store buffers. Queues are only counted,
 * and a section under the cores' lock is one step: sleep.pml shows that much. Queuing a task never
 * arms the monitor here, and a worker's wait need never time out, so neither can hide a fault.
 *
 * broken: no_interrupt            worker_sleeps_through_signal
 * broken: attends_without_cas     two_attendants
 * broken: no_confirming           event_unnoticed
 * broken: attendant_read_first    event_unnoticed
 * broken: no_missed               report_forgotten
 * broken: no_find_attendant       event_unnoticed
 * broken: no_passing_on           event_unnoticed
 * broken: core_tested_again       event_unnoticed
 * broken: arms_only_in_poller     event_unnoticed
 * broken: thread_leaves_unarmed   event_unnoticed
 * broken: no_recheck_after_tick   event_unnoticed
 */
#include "notation.pml"

#define UNPARKED 1
#define EXIT 4
#define IO_READY 16
#define POLLING 64

mtype = { nobody, a_worker, the_thread };
mtype = { reading, pinning, computing, seizing, dismissing };

hidden byte event_unnoticed, two_attendants, worker_sleeps_through_signal, report_forgotten;

/* The kernel. `has_report` is the edge that the set has yet to report. */
bool is_ready, is_in_set, has_report, wake_event;

/* watch.c. With one watcher, `is_trim_candidate` is also weft__occupied_shards. */
bool shard_lock, is_trim_candidate, is_unconfirmed, registered, missed;

mtype attendant = nobody;
bool thread_signaled, armed, alarm_set;

byte count, taken, searching, parker[2];
bool is_idle[2], reader_queued, other_queued;

/* For the checks only. */
byte attendants;
bool was_reported; /* to nobody, since the reader last tried */

mtype scenario;

#define cores_free (taken < count)
#define is_unattended (attendant == nobody && is_trim_candidate)

inline monitor_arm() { atomic { alarm_set = alarm_set || !armed; armed = true } }

/* ---- core.c. `other` is the worker that is being woken. ---- */

inline parker_signal(reason) {
    if
    :: atomic { parker[other] & POLLING -> parker[other] = parker[other] | reason; other = 0 };
        unless_broken(no_interrupt, wake_event = true)
    :: atomic { !(parker[other] & POLLING) -> parker[other] = parker[other] | reason; other = 0 }
    fi
}

inline end_idleness(worker) { other = worker; is_idle[other] = false; searching++; taken++ }

#define is_needed (cores_free && searching == 0)

/* With the arming that follows in weft__core_search_end if no worker is idle. */
inline wake_for(for_poller) {
    if
    :: atomic { is_needed && is_idle[0] -> end_idleness(0) }; parker_signal(UNPARKED)
    :: atomic { is_needed && is_idle[1] -> end_idleness(1) }; parker_signal(UNPARKED)
    :: is_needed && !is_idle[0] && !is_idle[1] -> when(for_poller, monitor_arm())
    :: !cores_free -> when(for_poller && !(broken(core_tested_again) && cores_free), monitor_arm())
    :: cores_free && searching > 0
    fi
}

inline cores_notify() { wake_for(false) }

inline recheck_queues() { when(reader_queued || other_queued, cores_notify()) }

inline core_search_end() {
    searching--;
    recheck_queues();
    when(searching == 0 && is_unattended && !broken(no_passing_on),
         if :: cores_free -> wake_for(true) :: else -> monitor_arm() fi)
}

/* ---- watch.c ---- */

/* Registering reports a descriptor that is ready already. */
inline confirm() {
    is_unconfirmed = false; is_in_set = true; has_report = is_ready;
    registered = true; missed = false; was_reported = false
}

inline shard_confirm_all() {
    when(is_trim_candidate && !broken(no_confirming),
         atomic { !shard_lock; when(is_unconfirmed, confirm()) })
}

inline shard_poll() {
    if
    :: atomic { has_report && is_ready -> has_report = false };
        if
        :: atomic { !shard_lock && is_trim_candidate -> is_trim_candidate = false; is_unconfirmed = false };
            when(scenario != pinning, reader_queued = true; cores_notify())
        :: atomic { !shard_lock && !is_trim_candidate -> missed = !broken(no_missed); was_reported = true }
        fi
    :: atomic { !(has_report && is_ready) -> has_report = false }
    fi
}

/* Sets `waits`. */
inline watch_begin() {
    atomic {
        !shard_lock;
        is_cached = registered && scenario != pinning;
        waits = !(is_cached && missed);
        forbid(report_forgotten, waits && is_cached && was_reported);
        missed = false;
        shard_lock = waits;
        is_cached = is_cached && waits && (!broken(attendant_read_first) || attendant == nobody)
    };
    when(waits,
         is_trim_candidate = true;
         atomic {
             if
             :: is_cached && (attendant == nobody || broken(attendant_read_first)) ->
                 is_unconfirmed = true
             :: else -> confirm()
             fi;
             is_cached = false;
             shard_lock = false
         })
}

/* ---- poller.c ---- */

inline appoint_thread() {
    atomic { when(attendant == nobody, attendant = the_thread; thread_signaled = true) }
}

inline begin_attending() { attendants++; forbid(two_attendants, attendants > 1) }

inline leave_to(successor) {
    atomic {
        attendants--;
        attendant = successor;
        when(successor == the_thread, thread_signaled = true)
    }
}

/* The event is read in a step of its own, which may swallow a later signal too. */
inline wait_for_sets() {
    if
    :: atomic { wake_event -> found = has_report && is_ready }; wake_event = false
    :: atomic { !wake_event && has_report && is_ready -> found = true }
    fi
}

proctype poller_thread() {
    byte other;
    bool found;
    do
    ::  atomic { thread_signaled -> thread_signaled = false; begin_attending() };
        do
        ::  shard_confirm_all();
            wait_for_sets();
            when(found, found = false; shard_poll(); when(searching > 0 || reader_queued, break))
        od;
        leave_to(nobody);
        unless_broken(thread_leaves_unarmed, monitor_arm())
    od
}

/* The reader's turn, up to its next suspension. Between two waits, the host may close the
 * descriptor and get its number again, which ends the registration unseen. */
inline read_until_wait() {
    do
    ::  atomic { is_ready -> is_ready = false; was_reported = false };
        if
        :: atomic { scenario == reading -> is_ready = false; is_in_set = false; has_report = false }
        :: true
        fi
    ::  atomic { !is_ready -> was_reported = false };
        watch_begin();
        when(waits, waits = false; break)
    od;
    when(attendant == nobody && !broken(no_find_attendant), /* find_attendant */
         if :: scenario == pinning -> appoint_thread() :: else -> monitor_arm() fi)
}

/* ---- parker.c. `reasons` is why the worker has stopped sleeping. ---- */

inline sleep_in_poller() {
    shard_confirm_all();
    if
    :: atomic { parker[self] == 0 -> parker[self] = POLLING };
        if
        :: true -> wait_for_sets()
        :: timed_out = true
        fi
    :: parker[self] != 0
    fi;
    atomic {
        reasons = parker[self] & ~POLLING | (found -> IO_READY : 0);
        parker[self] = 0;
        found = false
    };
    if
    :: atomic { timed_out -> timed_out = false; leave_to(the_thread) }
    :: atomic { !timed_out -> leave_to(nobody) }
    fi;
    when(reasons & EXIT && broken(arms_only_in_poller), monitor_arm())
}

inline parker_sleep_or_poll() {
    block(need(parker[self] == 0);
          need(is_unattended);
          or_else(cores_free, monitor_arm(); break);
          atomic {
              attends = attendant == nobody || broken(attends_without_cas);
              when(attends, attendant = a_worker; begin_attending())
          });
    if
    :: atomic { attends -> attends = false }; sleep_in_poller()
    :: atomic { !attends && parker[self] != 0 -> reasons = parker[self]; parker[self] = 0 }
    fi
}

/* ---- worker_loop.c, and the rest of core.c ---- */

inline sleep_while_idle() {
    do
    ::  parker_sleep_or_poll();
        if
        :: atomic { reasons & UNPARKED -> reasons = 0 }; break
        :: reasons & EXIT -> goto leave
        :: atomic { reasons == IO_READY && is_idle[self] && cores_free -> /* wake_this */
                    reasons = 0; end_idleness(self) };
            parker_signal(UNPARKED)
        :: else -> reasons = 0
        fi
    od
}

/* One turn of the loop is one pass of a search, which need not reach the descriptor's shard. */
proctype worker(byte self) {
    byte other, reasons;
    bool found, timed_out, attends, is_cached, waits;
    do
    ::  sleep_while_idle();
        do
        :: atomic { reader_queued -> reader_queued = false };
            core_search_end(); read_until_wait();
            if
            :: scenario == computing -> goto stay /* in a task that never ends */
            :: searching++
            fi
        :: atomic { other_queued -> other_queued = false }; core_search_end(); goto stay
        :: is_unattended -> shard_poll()
        :: is_idle[self] = true; break
        od;
        searching--; taken--; recheck_queues()
    od;
leave:
    when(is_unattended && !broken(arms_only_in_poller), monitor_arm());
stay:
    reasons = 0
}

/* ---- monitor.c ---- */

/* check_for_neglect appoints the thread only once enough time has passed. */
proctype monitor() {
    do
    ::  atomic { alarm_set -> alarm_set = false };
        if
        :: is_unattended -> appoint_thread()
        :: true
        fi;
        armed = false;
        when(is_unattended && !broken(no_recheck_after_tick), monitor_arm())
    od
}

/* ---- The scenarios. ---- */

proctype peer(byte writes) {
    do
    :: atomic { writes > 0 -> writes--; is_ready = true; has_report = is_in_set }
    :: break
    od
}

proctype plain() {
    byte other;
    bool is_cached, waits;
    if
    :: scenario == reading || scenario == computing -> reader_queued = true; cores_notify()
    :: scenario == pinning -> do :: read_until_wait(); !is_trim_candidate od
    :: scenario == seizing ->
        other_queued = true; cores_notify();
        taken++; taken--; recheck_queues() /* a short loop */
    :: scenario == dismissing -> atomic { is_idle[0] -> is_idle[0] = false }; parker_signal(EXIT)
    fi
}

#define choose(name, cores, threads, data) \
    scenario = name; count = cores; workers = threads; writes = data
#define is_signaled(worker) (parker[worker] & (UNPARKED | EXIT))

init {
    byte workers, writes;
    atomic {
        if
        :: choose(reading, 1, 1, 2)
        :: choose(pinning, 1, 1, 2)
        :: choose(computing, 1, 1, 2)
        :: choose(dismissing, 1, 1, 1)
        :: choose(seizing, 2, 2, 0)
        :: choose(reading, 2, 2, 1)
        fi;
        /* These begin with the reader waiting, and a worker about to attend. */
        when(scenario == seizing || scenario == dismissing, is_trim_candidate = true; confirm());
        is_idle[0] = true; run worker(0);
        when(workers > 1, is_idle[1] = true; run worker(1));
        run poller_thread(); run monitor(); run peer(writes); run plain()
    };
    atomic {
        timeout;
        forbid(worker_sleeps_through_signal, is_signaled(0) || is_signaled(1));
        forbid(event_unnoticed, is_trim_candidate && (is_ready || attendant == nobody))
    };
    do
    :: timeout /* sleep is no deadlock */
    od
}
