/* Handing out cores, and parking the threads that have none. core.h has the invariants. */
#include "sched/run/core.h"
#include "base/runtime/check.h"
#include "sched/run/mailbox.h"
#include "sched/run/monitor.h"
#include "sched/run/queue.h"
#include "sched/run/service.h"
#include "sched/run/timeline.h"
#include "sched/run/trim.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <string.h>
#include <weft/runtime.h>

/* The bits of a parker. ASLEEP says that the thread needs a futex wake-up. The others say why it is
 * being woken. */
enum { UNPARKED = 1, HELP = 2, EXIT = 4, INTERRUPTED = 8, ASLEEP = 16 };

static struct {
    alignas(WEFT__CACHE_LINE) _Atomic int count;
    _Atomic int taken;
    _Atomic int queued; /* the length of queue */
    alignas(WEFT__CACHE_LINE) _Atomic int searching;
    alignas(WEFT__CACHE_LINE) weft__spin lock; /* guards the rest */
    weft__list idle;                           /* workers; the last to go idle is woken first */
    weft__list queue;                          /* threads of pinned tasks that want a core */
    bool closed;
    _Atomic unsigned alternation;
} cores;

int weft__cores(void) { return weft__relaxed_load(&cores.count); }
bool weft__cores_free(void) { return cores.taken < cores.count; }
int weft__cores_idle(void) {
    return weft__relaxed_load(&cores.count) - weft__relaxed_load(&cores.taken) +
           weft__relaxed_load(&cores.searching);
}
bool weft__cores_searched(void) { return cores.searching > 0; }
bool weft__core_queued(void) { return cores.queued > 0; }
bool weft__cores_oversubscribed(void) { return cores.taken > cores.count; }
bool weft__core_wanted(void) { return cores.queued > 0 || weft__cores_oversubscribed(); }

static weft__thread *thread_of(weft__link *link) {
    return link ? weft__container(link, weft__thread, core.link) : NULL;
}

static void set_parker_bit(weft__thread *thread, uint32_t bit) {
    if (atomic_fetch_or(&thread->core.parker, bit) & ASLEEP)
        weft__futex_wake(&thread->core.parker, 1);
}

static void signal_parker(weft__thread *thread, uint32_t bit) {
    weft__chaos();
    set_parker_bit(thread, bit);
}

void weft__core_interrupt_park(weft__thread *thread) { set_parker_bit(thread, INTERRUPTED); }

static bool lacks_searcher(void) {
    return (weft__cores_free() || weft__queues_starve_interactive()) && cores.searching == 0;
}

/* With the lock held: takes the worker off the idle list, as a searcher with a core. */
static void end_idleness(weft__thread *worker) {
    weft__check(weft__spin_is_held(&cores.lock) && worker->is_idle);
    weft__list_remove(&cores.idle, &worker->core.link);
    worker->is_idle = false;
    cores.searching++;
    cores.taken++;
}

/* Wakes an idle worker if is_needed, which is tested under the lock. False if a worker is needed
 * and none is idle. */
static bool wake_if(bool (*is_needed)(void)) {
    weft__spin_lock(&cores.lock);
    bool needed = is_needed();
    weft__thread *worker = needed ? thread_of(cores.idle.last) : NULL;
    if (worker) end_idleness(worker);
    weft__spin_unlock(&cores.lock);
    if (worker) signal_parker(worker, UNPARKED);
    return worker || !needed;
}

static void wake_worker(void) {
    if (!wake_if(lacks_searcher)) weft__service_ask(WEFT__PENDING_ADD_WORKER);
}

void weft__cores_recruit(void) {
    if (weft__cores_free()) wake_if(weft__cores_free);
}

void weft__core_wake_worker(weft__thread *worker) {
    weft__spin_lock(&cores.lock);
    bool was_idle = worker->is_idle;
    if (was_idle) end_idleness(worker);
    weft__spin_unlock(&cores.lock);
    if (was_idle) signal_parker(worker, UNPARKED);
}

void weft__cores_notify(void) {
    weft__chaos();
    if (lacks_searcher()) wake_worker();
}

void weft__cores_lend(int extra) {
    while (cores.queued > 0 && cores.taken < cores.count + extra) {
        weft__spin_lock(&cores.lock);
        bool free = cores.taken < cores.count + extra;
        weft__thread *thread = free ? thread_of(weft__list_take(&cores.queue)) : NULL;
        if (thread) {
            cores.queued--;
            cores.taken++;
        }
        weft__spin_unlock(&cores.lock);
        if (thread) signal_parker(thread, UNPARKED);
    }
}

/* Step 2 of core.h. A task in a busy worker's run-next slot is left to the monitor, since that
 * worker will most likely run it soon. */
static void recheck_queues(void) {
    weft__chaos();
    if (!lacks_searcher()) return;
    if (weft__queues_have_work())
        wake_worker();
    else if (weft__queues_have_run_next())
        weft__monitor_arm();
}

/* Pinned tasks and the run queues get the first choice alternately, so that neither starves. */
static void share_free_cores(void) {
    if (cores.queued > 0 && cores.alternation++ % 2) recheck_queues();
    weft__cores_lend(0);
    recheck_queues();
}

void weft__cores_set(int count) {
    cores.count = count;
    share_free_cores();
}

void weft__core_seize(weft__thread *thread) {
    weft__check(!thread->core.is_held);
    weft__relaxed_store(&thread->core.is_held, true);
    cores.taken++;
}

void weft__core_reclaim(void) {
    weft__check(cores.taken > 0);
    cores.taken--;
    share_free_cores();
}

void weft__core_release(weft__thread *thread) {
    weft__check(thread->core.is_held);
    weft__relaxed_store(&thread->core.is_held, false);
    weft__core_reclaim();
}

/* A callback from a blocking region seizes a core, because the library that makes it may hold a
 * lock for which the tasks on all the cores are waiting. */
void weft__core_unpark(weft__thread *thread, bool needs_core) {
    bool seizes =
        needs_core && (thread->task->work.is_interactive || thread->task->calls.callbacks > 0);
    if (seizes) cores.taken++;
    if (seizes || !needs_core) {
        signal_parker(thread, UNPARKED);
        return;
    }
    weft__spin_lock(&cores.lock);
    weft__list_append(&cores.queue, &thread->core.link);
    cores.queued++;
    weft__spin_unlock(&cores.lock);
    weft__chaos();
    weft__cores_lend(0);
    if (cores.queued > 0) weft__monitor_arm();
}

typedef struct sleeper {
    weft__thread *thread;
    uint64_t deadline;
    uint32_t reasons;
} sleeper;

static void sleep_on_parker(void *arg) {
    sleeper *self = arg;
    _Atomic uint32_t *parker = &self->thread->core.parker;
    bool in_time = true;
    while (!self->reasons && in_time) {
        if (atomic_fetch_or(parker, ASLEEP) == 0)
            in_time = weft__futex_wait(parker, ASLEEP, self->deadline);
        uint32_t bits = atomic_exchange(parker, 0);
        if (bits & HELP) weft__world_help();
        self->reasons = bits & (UNPARKED | EXIT | INTERRUPTED);
    }
}

static uint32_t park(weft__thread *thread, uint64_t deadline) {
    sleeper self = {thread, deadline, 0};
    weft__trim_lend_caches(thread);
    weft__run_safe(sleep_on_parker, &self);
    weft__trim_take_back_caches(thread);
    return self.reasons;
}

bool weft__core_park_until(weft__thread *thread, uint64_t deadline) {
    return park(thread, deadline) & UNPARKED;
}

/* Returns the bits that ended the sleep. */
static uint32_t park_uninterruptibly(weft__thread *thread) {
    uint32_t reasons;
    do reasons = park(thread, WEFT_FOREVER) & ~INTERRUPTED;
    while (!reasons);
    return reasons;
}

void weft__core_park(weft__thread *thread) { park_uninterruptibly(thread); }

void weft__core_regain(weft__thread *thread) {
    weft__core_unpark(thread, true);
    weft__core_park(thread);
    weft__relaxed_store(&thread->core.is_held, true);
}

void weft__core_search_begin(void) { cores.searching++; }

void weft__core_search_end(void) {
    weft__check(cores.searching > 0);
    cores.searching--;
    recheck_queues();
}

bool weft__core_go_idle(weft__thread *worker) {
    /* The worker joins the idle list first, so that its own last check of the queues can wake
     * it. */
    weft__spin_lock(&cores.lock);
    bool closed = cores.closed;
    worker->is_idle = !closed;
    worker->core.was_seen_idle = false;
    if (!closed) weft__list_append(&cores.idle, &worker->core.link);
    weft__spin_unlock(&cores.lock);
    weft__chaos();
    if (weft__mailbox_is_full(worker)) weft__core_wake_worker(worker);
    if (worker->core.is_held) {
        cores.searching--;
        weft__core_release(worker);
    } else {
        recheck_queues();
    }
    weft__relaxed_store(&worker->core.is_held, !closed && park_uninterruptibly(worker) == UNPARKED);
    return worker->core.is_held;
}

bool weft__cores_lack_worker(void) {
    weft__spin_lock(&cores.lock);
    bool none_idle = !cores.idle.first;
    weft__spin_unlock(&cores.lock);
    return none_idle && lacks_searcher() && weft__queues_have_work();
}

bool weft__core_dismiss_if_unused(weft__thread *worker) {
    weft__spin_lock(&cores.lock);
    bool unused = worker->is_idle && worker->core.was_seen_idle;
    worker->core.was_seen_idle = worker->is_idle;
    if (unused) {
        weft__list_remove(&cores.idle, &worker->core.link);
        worker->is_idle = false;
    }
    weft__spin_unlock(&cores.lock);
    if (unused) signal_parker(worker, EXIT);
    return unused;
}

void weft__cores_close(bool closed) {
    weft__spin_lock(&cores.lock);
    cores.closed = closed;
    for (weft__thread *worker; closed && (worker = thread_of(weft__list_take(&cores.idle)));) {
        worker->is_idle = false;
        signal_parker(worker, EXIT);
    }
    weft__spin_unlock(&cores.lock);
}

/* More helpers than processors would only wait for each other. */
int weft__cores_for_help(void) {
    int count = weft__cores(), processors = weft__topology_processors();
    return count < processors ? count : processors;
}

static void (*help_fn)(void *arg); /* published by the call for help */

/* A thread that is still attaching can help too, but has no lane in a trace. */
static void help_in_span(void *arg) {
    static const weft__event_type helping = {"gc", "help to mark"};
    uint64_t began = weft__span_begin();
    help_fn(arg);
    if (began && weft__thread_self()) weft__span_end(&helping, began, 0, 0);
}

void weft__recruit_helpers(void (*fn)(void *arg), void *arg) {
    int wanted = weft__cores_for_help() - 1;
    if (wanted <= 0) return;
    help_fn = fn;
    int count = weft__world_call_for_help(help_in_span, arg, wanted);
    weft__spin_lock(&cores.lock);
    for (weft__link *link = cores.idle.last; link && count-- > 0; link = link->previous)
        signal_parker(thread_of(link), HELP);
    weft__spin_unlock(&cores.lock);
}

static void forget_cores(void) { memset(&cores, 0, sizeof cores); }

WEFT__ATFORK(.child = forget_cores)
