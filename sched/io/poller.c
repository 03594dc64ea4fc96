/* The poller: who watches the poll sets of watch.h, and when.
 *
 * Workers poll for themselves. A worker polls without blocking when its queues are empty, and now
 * and then when they are not. A worker that goes idle sleeps in the poller, as its attendant, so
 * the thread that an event wakes is the one that runs the task. That is the leader/followers
 * pattern.
 *
 * The poller's own thread is the attendant only when no worker will do: for a plain thread or a
 * pinned task, while all workers are too busy to poll, and after WORKER_ATTENDS_MS without an
 * event. That limit exists because the host may close the wake event, and a worker would then sleep
 * for ever. The thread steps down as soon as it has woken a task for the workers.
 *
 * Each set is opened by the first wait that needs it, and opened again if the host has closed it.
 * While no descriptor or thread can be had, waiters wake every RETRY_NS and try again.
 *
 * Lock order: `open_lock`, then one shard's lock. */
#include "sched/io/poller.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/lock.h"
#include "sched/io/watch.h"
#include "sched/run/call.h"
#include "sched/run/core.h"
#include "sched/run/monitor.h"
#include "sched/run/parker.h"
#include "sched/run/queue.h"
#include "sched/run/scheduler.h"
#include "sched/thread/topology.h"
#include <limits.h>
#include <weft/error.h>
#include <weft/runtime.h>

enum {
    WORKER_ATTENDS_MS = 50,

    /* If the host closes Weft's descriptors and reuses their numbers, the thread would go on
     * waiting for the wrong files. So it checks on them, at intervals that grow between these two.
     */
    FIRST_CHECK_MS = 1000,
    LAST_CHECK_MS = 64000,

    NEGLECTED_TICKS = 1500000, /* how long a shard may go unpolled before the thread takes over */
    RETRY_NS = 10000000,
    DISTANT_DEADLINE_NS =
        50000000, /* an unconfirmed wait must not time out, so it needs this long */
};

enum { NOBODY, A_WORKER, THE_THREAD };

static alignas(WEFT__CACHE_LINE) _Atomic uint32_t attendant;
static _Atomic uint64_t attended_at; /* in ticks: when the last attendant left */

static weft__lock open_lock;        /* guards changes of the next three */
static _Atomic int wake_event = -1; /* -1 while there is no thread */
static weft__os_thread poller_thread;
static _Atomic unsigned thread_generation; /* a thread exits when this has changed */
static _Atomic uint32_t thread_signals;    /* the futex that the thread sleeps on while off duty */

/* ---- Attending. ---- */

static void signal_thread(void) {
    thread_signals++;
    weft__futex_wake(&thread_signals, INT_MAX);
}

static void appoint_thread(void) {
    if (atomic_compare_exchange_strong(&attendant, &(uint32_t){NOBODY}, THE_THREAD))
        signal_thread();
}

/* A thread that has been replaced is no longer the attendant, and then changes nothing. */
static void leave_to(uint32_t leaver, uint32_t successor) {
    weft__relaxed_store(&attended_at, weft__cpu_ticks());
    atomic_compare_exchange_strong(&attendant, &leaver, successor);
}

static void drop_all_sets(void) {
    for (int index = 0; index < weft__shard_count; index++)
        weft__shard_drop_set(&weft__shards[index]);
}

static void confirm_all(void) {
    for (unsigned occupied = weft__occupied_shards; occupied; occupied &= occupied - 1)
        weft__shard_confirm_all(&weft__shards[__builtin_ctz(occupied)]);
}

static weft__poll_result wait_for_sets(int event, int milliseconds) {
    int sets[WEFT__MOST_POLL_SETS], count = weft__shard_count;
    for (int index = 0; index < count; index++) sets[index] = weft__shards[index].set;
    return weft__poll_sets_wait(sets, count, event, milliseconds);
}

static void interrupt_attendant(void) { weft__wake_event_signal(wake_event); }

/* After the thread has woken tasks. The worker that runs them will poll next, or sleep in the
 * poller. If it is too busy for that, the monitor appoints the thread again. */
static bool workers_will_poll(void) {
    return weft__cores_searched() || weft__queues_first_level() == WEFT__LEVEL_WOKEN;
}

/* On the thread, after one wait. */
static void poll_as_thread(weft__poll_result result) {
    for (int index = 0; index < weft__shard_count; index++)
        if (result.timed_out || result.ready & 1U << index) weft__shard_poll(&weft__shards[index]);
    if (result.ready && workers_will_poll()) {
        leave_to(THE_THREAD, NOBODY);
        weft__chaos();
        weft__monitor_arm(WEFT__LEVEL_WOKEN);
    } else if (result.timed_out && weft__occupied_shards == 0) {
        leave_to(THE_THREAD, NOBODY);
        if (weft__occupied_shards != 0) appoint_thread(); /* for a watcher that saw it attending */
    }
}

/* The thread is not attached. If the host closes the wake event, the thread may wake only after
 * another has replaced it. Even after the wake event is lost, the thread stays until end_thread is
 * called, so that the thread is always joined or detached. */
static void run_thread(void *arg) {
    unsigned generation = (unsigned)(uintptr_t)arg;
    int check_after = FIRST_CHECK_MS;
    bool has_event = true;
    weft__topology_unbind();
    for (uint32_t seen = thread_signals; generation == thread_generation; seen = thread_signals) {
        if (attendant != THE_THREAD || !has_event) {
            weft__futex_wait(&thread_signals, seen, WEFT_FOREVER);
            continue;
        }
        confirm_all();
        weft__poll_result result = wait_for_sets(wake_event, check_after);
        if (generation != thread_generation) return;
        if (result.event_is_lost) {
            drop_all_sets(); /* the watchers try again, and so start a new thread */
            has_event = false;
            continue;
        }
        check_after = !result.timed_out             ? FIRST_CHECK_MS
                      : check_after < LAST_CHECK_MS ? 8 * check_after
                                                    : LAST_CHECK_MS;
        poll_as_thread(result);
    }
}

/* ---- The scheduler's side; see weft__poller in run/parker.h. ---- */

static bool has_timed_out;          /* the attending worker's own */
static _Atomic unsigned seen_ready; /* shards that the attending worker found ready, as a hint */

static bool is_unattended(void) { return attendant == NOBODY && weft__occupied_shards != 0; }

/* Polls one shard: one that is known to be ready, or else the first occupied one, counting from the
 * worker's own plus `round`. */
static void poll_as_worker(weft__thread *worker, unsigned round) {
    unsigned shards = weft__relaxed_load(&seen_ready), count = (unsigned)weft__shard_count;
    if (!shards) shards = weft__occupied_shards;
    if (!shards || count == 0) return;
    unsigned first = ((unsigned)worker->worker.index + round) % count;
    int index =
        shards >> first ? (int)first + __builtin_ctz(shards >> first) : __builtin_ctz(shards);
    if (weft__relaxed_load(&seen_ready)) seen_ready &= ~(1U << index);
    weft__shard_poll(&weft__shards[index]);
}

static bool attend_as_worker(void) {
    if (!atomic_compare_exchange_strong(&attendant, &(uint32_t){NOBODY}, A_WORKER)) return false;
    weft__chaos();
    has_timed_out = false;
    confirm_all();
    return true;
}

static bool wait_as_worker(void) {
    weft__poll_result result = wait_for_sets(wake_event, WORKER_ATTENDS_MS);
    if (result.event_is_lost) drop_all_sets();
    has_timed_out = result.timed_out;
    seen_ready = result.ready;
    return result.ready;
}

static void leave_as_worker(void) {
    bool hands_over = has_timed_out;
    leave_to(A_WORKER, hands_over ? THE_THREAD : NOBODY);
    if (hands_over) signal_thread();
}

static void check_for_neglect(void) {
    uint64_t long_ago = weft__cpu_ticks() - NEGLECTED_TICKS;
    if (weft__relaxed_load(&attended_at) > long_ago) return;
    for (unsigned occupied = weft__occupied_shards; occupied; occupied &= occupied - 1)
        if (weft__relaxed_load(&weft__shards[__builtin_ctz(occupied)].polled_at) < long_ago)
            appoint_thread();
}

/* ---- Opening and closing. ---- */

static void start_thread(void) {
    int event = weft__wake_event_open();
    if (event < 0) return;
    wake_event = event;
    if (weft__os_thread_start(&poller_thread, run_thread, (void *)(uintptr_t)thread_generation,
                              (weft__os_thread_options){"weft poller"}) != 0)
        weft__poll_descriptor_close(atomic_exchange(&wake_event, -1));
}

static void join_thread(void *unused) {
    (void)unused;
    weft__os_thread_join(poller_thread);
}

/* A thread whose wake event the host has closed cannot be woken, so it is left behind. */
static void end_thread(void) {
    thread_generation++;
    signal_thread();
    if (weft__poll_descriptor_is_ours(wake_event)) {
        interrupt_attendant();
        weft__run_safe(join_thread, NULL);
    } else {
        weft__os_thread_detach(poller_thread);
    }
    atomic_compare_exchange_strong(&attendant, &(uint32_t){THE_THREAD}, NOBODY);
    weft__poll_descriptor_close(atomic_exchange(&wake_event, -1));
}

/* A new descriptor could get the number of one that the host has closed, and would then pass for
 * it. So every loss is dealt with before anything is opened. */
static void forget_lost_descriptors(void) {
    bool event_is_lost = wake_event >= 0 && !weft__poll_descriptor_is_ours(wake_event);
    if (event_is_lost) end_thread();
    for (weft__shard *each = weft__shards; each < weft__shards + weft__shard_count; each++) {
        if (each->set < 0 || (!event_is_lost && weft__poll_descriptor_is_ours(each->set))) continue;
        weft__critical_begin(weft__thread_self());
        weft__shard_drop_set(each);
        weft__critical_end(weft__thread_self());
    }
}

__attribute__((noinline)) static bool open_set(weft__shard *shard) {
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__lock_acquire(&open_lock);
    forget_lost_descriptors();
    if (wake_event < 0) start_thread();
    if (wake_event >= 0 && shard->set < 0) shard->set = weft__poll_set_open();
    bool is_open = shard->set >= 0;
    if (is_open) interrupt_attendant(); /* so that it waits for this set too */
    weft__lock_release(&open_lock);
    return is_open;
}

static int start(void) {
    static const weft__poller interface = {is_unattended,    poll_as_worker,      attend_as_worker,
                                           wait_as_worker,   interrupt_attendant, leave_as_worker,
                                           check_for_neglect};
    int threads = weft__scheduler_predict_threads();
    weft__shards_open(threads < WEFT__MOST_POLL_SETS ? threads : WEFT__MOST_POLL_SETS);
    weft__the_poller = &interface;
    return 0;
}

/* No task waits, so a worker that still attends will not do so again. */
static void await_worker(void *unused) {
    (void)unused;
    while (attendant == A_WORKER) {
        interrupt_attendant();
        weft__futex_yield();
    }
}

static void stop(void) {
    weft__run_safe(await_worker, NULL);
    if (wake_event >= 0) end_thread();
    weft__shards_close();
}

/* Plain threads that are in weft__poller_wait. The scheduler refuses a shutdown only for tasks. */
static _Atomic unsigned waiting_threads;

static int busy(void) {
    if (waiting_threads == 0 && weft__occupied_shards == 0) return 0;
    return weft_fail(WEFT_EBUSY, "cannot shut down: a wait for input or output has not finished");
}

static weft__subsystem subsystem = {"poller", .start = start, .busy = busy, .stop = stop};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&subsystem); }

/* The child of a fork() has no watcher and no poller thread, and must not share its parent's
 * descriptors. */
static void reset_in_child(void) {
    weft__poll_descriptor_close(atomic_exchange(&wake_event, -1));
    weft__shards_reset_in_child();
    attendant = NOBODY;
    waiting_threads = seen_ready = 0;
}

WEFT__ATFORK(.lock = &open_lock, .child = reset_in_child)

/* ---- Waiting. ---- */

/* Makes sure that somebody will notice the new watcher's event. A task that frees its worker leaves
 * that to the worker, with the monitor as a safeguard. */
static void find_attendant(const weft_task *self) {
    weft__chaos();
    if (attendant != NOBODY) return;
    if (self->calls.pins)
        appoint_thread();
    else
        weft__monitor_arm(WEFT__LEVEL_WOKEN);
}

static int watch(weft_task *self, int descriptor, unsigned events, uint64_t deadline) {
    weft__shard *shard = weft__shard_of(descriptor, weft__shard_count);
    weft__watcher own = {{.task = self}, descriptor, events};
    own.has_set = shard->set >= 0 || open_set(shard);
    if (!weft__watch_make_room(descriptor)) return WEFT_ENOMEM;
    bool may_be_unconfirmed = !self->calls.pins && (deadline == WEFT_FOREVER ||
                                                    deadline > weft_now() + DISTANT_DEADLINE_NS);
    weft__critical_begin(self->thread);
    bool waits = weft__watch_begin(&own, may_be_unconfirmed ? &attendant : NULL);
    weft__critical_end(self->thread);
    if (!waits) return 0;
    self->thread->io_transfers = 0;
    if (own.has_set) find_attendant(self);
    uint64_t retry = own.has_set ? WEFT_FOREVER : weft_now() + RETRY_NS;
    int error = weft__waiter_wait(&own.waiter, "descriptor", shard, weft__watch_withdraw,
                                  retry < deadline ? retry : deadline);
    if (error == WEFT_ETIMEDOUT && retry < deadline) return 0;
    return error ? error : own.result;
}

int weft__poller_wait(int descriptor, unsigned events, uint64_t deadline) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    bool is_plain = !self->thread->is_worker;
    if (is_plain)
        waiting_threads++; /* before the start, so that a shutdown cannot miss this call */
    error = weft__subsystem_start(&subsystem);
    if (!error) error = watch(self, descriptor, events, deadline);
    if (is_plain) waiting_threads--;
    weft__leave(self);
    return error;
}

void weft__poller_wake_all(int descriptor, int result) {
    weft__thread *thread = weft__critical_begin_any();
    weft__watch_forget(descriptor, result);
    weft__critical_end_any(thread);
}
