/* The run queues, and the order in which a worker takes from them. A worker prefers the newest
 * work, which is warm in its cache. The constants below bound how long older work can be passed
 * over. */
#include "sched/run/queue.h"
#include "atomics/relaxed.h"
#include "base/runtime/check.h"
#include "base/util/hash.h"
#include "sched/run/core.h"
#include "sched/run/monitor.h"
#include "sched/run/parker.h"
#include "sched/run/timeline.h"
#include "sched/thread/topology.h"
#include <string.h>

/* These count a worker's choices of work. */
enum {
    RUN_NEXT_IN_A_ROW = 3,
    WOKEN_IN_A_ROW = 7, /* from the worker's own deque, before a new task goes first */
    SHARED_EVERY = 4,   /* so that the shared queues are served */
    CLOCK_EVERY = 61,   /* between readings of the clock, and between polls for I/O */
};

/* How often a worker takes the oldest work, so that nothing starves at the top of a deque. */
enum { OLDEST_EVERY_TICKS = 1000000 };

typedef struct fifo {
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    weft__runnable *first, *last;
} fifo;

/* The shared queues: one for each level, and then the interactive one. */
enum { INTERACTIVE = WEFT__LEVELS };
static fifo shared[INTERACTIVE + 1];

/* A bit for each shared queue that has work, which changes under that queue's lock. */
static alignas(WEFT__CACHE_LINE) _Atomic unsigned filled;
static alignas(WEFT__CACHE_LINE) _Atomic int interactive_running;

static inline bool is_filled(int queue) { return filled & 1U << queue; }

__attribute__((noinline)) static void append(int queue, weft__runnable *work) {
    fifo *to = &shared[queue];
    work->next = NULL;
    weft__spin_lock(&to->lock);
    if (to->first) {
        to->last->next = work;
    } else {
        to->first = work;
        filled |= 1U << queue;
    }
    to->last = work;
    weft__spin_unlock(&to->lock);
}

static weft__runnable *take_locked(int queue) {
    fifo *from = &shared[queue];
    weft__spin_lock(&from->lock);
    weft__runnable *work = from->first;
    if (work) from->first = work->next;
    if (work && !from->first) filled &= ~(1U << queue);
    if (work && work->is_interactive) interactive_running++;
    weft__spin_unlock(&from->lock);
    return work;
}

static inline weft__runnable *take_first(int queue) {
    return is_filled(queue) ? take_locked(queue) : NULL;
}

/* ---- Adding work. ---- */

/* False if the deque is full. */
static inline bool push_own(weft__thread *thread, weft__runnable *work, weft__level level) {
    if (weft__unlikely(!weft__relaxed_load(&thread->may_have_tasks)) && level != WEFT__LEVEL_OFFER)
        thread->may_have_tasks = true;
    if (!weft__deque_push(&thread->deques[level], work)) return false;
    weft__thread_activate(thread);
    return true;
}

void weft__queue_push(weft__thread *thread, weft__runnable *work, weft__level level) {
    weft__check(!thread || thread == weft__thread_self());
    if (weft__unlikely(work->is_interactive)) {
        work->level = level = WEFT__LEVEL_WOKEN;
        append(INTERACTIVE, work);
    } else {
        work->level = level;
        if (!thread || !push_own(thread, work, level)) append(level, work);
    }
    weft__cores_notify(level);
}

bool weft__queues_starve_interactive(void) {
    return is_filled(INTERACTIVE) && interactive_running == 0;
}
bool weft__queue_runs_alone(const weft_task *task) {
    return task->work.is_interactive && interactive_running == 1;
}
weft__runnable *weft__queue_take_starved(void) {
    return interactive_running == 0 ? take_first(INTERACTIVE) : NULL;
}

void weft__queues_add_interactive(int change) {
    interactive_running += change;
    if (change < 0 && is_filled(INTERACTIVE)) weft__cores_notify(WEFT__LEVEL_WOKEN);
}

void weft__queue_push_run_next(weft__thread *worker, weft_task *task) {
    weft__check(worker == weft__thread_self() && worker->is_worker);
    if (weft__unlikely(task->work.is_interactive)) {
        weft__queue_push(worker, &task->work, WEFT__LEVEL_WOKEN);
        return;
    }
    task->work.level = WEFT__LEVEL_WOKEN;
    weft__relaxed_store(&worker->run_next.seen_at, 0);
    weft_task *displaced = atomic_exchange(&worker->run_next.task, task);
    weft__thread_activate(worker);
    if (displaced) weft__queue_push(worker, &displaced->work, WEFT__LEVEL_WOKEN);
    weft__monitor_arm(WEFT__LEVEL_WOKEN);
}

static weft_task *take_run_next(weft__thread *thread) {
    return weft__relaxed_load(&thread->run_next.task)
               ? atomic_exchange(&thread->run_next.task, NULL)
               : NULL;
}

void weft__queue_flush_run_next(weft__thread *worker) {
    weft_task *task = take_run_next(worker);
    if (task) weft__queue_push(worker, &task->work, WEFT__LEVEL_WOKEN);
}

void weft__queue_flush_all(weft__thread *thread) {
    weft__check(!thread->run_next.task);
    for (int level = 0; level < WEFT__LEVELS; level++) {
        while (!weft__deque_empty(&thread->deques[level])) {
            weft__runnable *work = weft__deque_steal(&thread->deques[level]);
            if (work) weft__queue_push(NULL, work, level);
        }
    }
}

void weft__queue_promote_offer(weft__thread *thread, weft__runnable *offer) {
    weft__runnable *newest = weft__deque_pop(&thread->deques[WEFT__LEVEL_OFFER]);
    if (newest)
        weft__queue_push(thread, newest, newest == offer ? WEFT__LEVEL_BUSY : WEFT__LEVEL_OFFER);
}

/* ---- Stealing. ---- */

/* The first thief to see the task records the time, so that its worker need not read the clock at
 * each wake-up. */
weft_task *weft__queue_steal_run_next(weft__thread *victim) {
    if (!victim->run_next.task) return NULL;
    uint64_t now = weft__cpu_ticks(), seen = weft__relaxed_load(&victim->run_next.seen_at);
    if (seen == 0) weft__relaxed_store(&victim->run_next.seen_at, now);
    return seen != 0 && now - seen > WEFT__RUN_NEXT_STEAL_DELAY ? take_run_next(victim) : NULL;
}

/* Records a steal in the trace. An offer may have no work left behind it, so job.c records
 * those. */
static weft__runnable *note_steal(const weft__thread *victim, weft__runnable *work) {
    if (weft__tracing() && work && !work->is_offer && victim != weft__thread_self())
        weft__timeline_steal(victim, weft__container(work, weft_task, work));
    return work;
}

/* The first of the thread's deques that is worth a look. Skipping those of tasks makes a search,
 * and so the start of a short loop, quicker. */
static inline int first_deque(const weft__thread *thread) {
    return thread->may_have_tasks ? WEFT__LEVEL_WOKEN : WEFT__LEVEL_OFFER;
}

static void note_if_empty(weft__thread *thread) {
    if (!weft__queue_has_own_work(thread)) thread->may_have_tasks = false;
}

static weft__runnable *steal_from(weft__thread *victim, int levels) {
    weft__chaos();
    for (int level = first_deque(victim); level < levels; level++) {
        weft__runnable *work = weft__deque_steal(&victim->deques[level]);
        if (work) return work;
    }
    weft_task *task = weft__queue_steal_run_next(victim);
    return task ? &task->work : NULL;
}

/* Tries the threads within the radius, from `victim` up to the thief or the end of the list. */
static weft__runnable *steal_along(weft__thread *victim, const weft__thread *thief, int radius,
                                   int levels) {
    int here = weft__relaxed_load(&thief->place);
    for (; victim && victim != thief; victim = victim->next_active) {
        if (weft__topology_distance(here, weft__relaxed_load(&victim->place)) > radius) continue;
        weft__runnable *work = steal_from(victim, levels);
        if (work) return note_steal(victim, work);
    }
    return NULL;
}

weft__runnable *weft__queue_steal(weft__thread *thief, int levels) {
    if (weft__relaxed_load(&thief->may_have_tasks)) note_if_empty(thief);
    int here = weft__topology_place();
    if (weft__relaxed_load(&thief->place) != here) weft__relaxed_store(&thief->place, here);
    thief->stack_cache.node = weft__topology_node(here);
    for (int radius = weft__topology_nearest(); radius <= WEFT__FARTHEST; radius++) {
        /* Each thief starts with the thread after itself, which spreads thieves out. */
        weft__runnable *work = steal_along(thief->next_active, thief, radius, levels);
        if (!work) work = steal_along(weft__active_threads, thief, radius, levels);
        if (work) return work;
    }
    return NULL;
}

/* ---- Choosing a worker's next work. ---- */

/* At most once in OLDEST_EVERY_TICKS: a task that is stuck in some worker's run-next slot, or else
 * the oldest work of a random non-empty deque, which may be the worker's own. Offers in the shared
 * queue get their chance here too. */
static weft__runnable *take_oldest(weft__thread *worker, int levels) {
    uint64_t now = weft__cpu_ticks();
    if (now - worker->fairness.oldest_taken_at < OLDEST_EVERY_TICKS) return NULL;
    worker->fairness.oldest_taken_at = now;
    weft__thread *victim = worker;
    int picked = 0;
    uint64_t candidates = 0;
    for (weft__thread *thread = weft__active_threads; thread; thread = thread->next_active) {
        weft_task *stale = weft__queue_steal_run_next(thread);
        if (stale) return note_steal(thread, &stale->work);
        for (int level = 0; level < levels; level++) {
            if (weft__deque_empty(&thread->deques[level]) ||
                weft__random(&worker->fairness.random) % ++candidates != 0)
                continue;
            victim = thread;
            picked = level;
        }
    }
    if (levels == WEFT__LEVELS && is_filled(WEFT__LEVEL_OFFER) &&
        weft__random(&worker->fairness.random) % ++candidates == 0)
        return take_first(WEFT__LEVEL_OFFER);
    return note_steal(victim, weft__deque_steal(&victim->deques[picked]));
}

/* What a busy worker does now and then for the work that is not in front of it. */
__attribute__((noinline)) static weft__runnable *take_overlooked(weft__thread *worker, int levels) {
    worker->fairness.until_clock = CLOCK_EVERY;
    if (weft__poller_is_unattended()) weft__the_poller->poll(worker, worker->fairness.polls++);
    return take_oldest(worker, levels);
}

/* A task from the shared queues. The levels go first in turn. */
static inline weft__runnable *take_shared(weft__thread *worker, int levels) {
    if (!(filled & ((1U << WEFT__LEVEL_OFFER) - 1))) return NULL;
    if (levels > WEFT__LEVEL_OFFER) levels = WEFT__LEVEL_OFFER;
    int first = (int)(worker->fairness.shared_turns++ % (unsigned)levels);
    weft__runnable *work = NULL;
    for (int step = 0; !work && step < levels; step++) work = take_first((first + step) % levels);
    return work;
}

/* The worker's own new tasks come before the shared busy ones, or tasks that yield to each other
 * would keep those from starting. */
static inline weft__runnable *take_queued(weft__thread *worker, int levels) {
    weft__deque *deques = worker->deques;
    weft__runnable *work = NULL;
    while (!work && !weft__deque_empty(&deques[WEFT__LEVEL_WOKEN])) {
        if (++worker->fairness.woken_streak > WOKEN_IN_A_ROW && levels > WEFT__LEVEL_NEW) {
            worker->fairness.woken_streak = 0;
            work = weft__deque_pop(&deques[WEFT__LEVEL_NEW]);
        }
        if (!work) work = weft__deque_steal(&deques[WEFT__LEVEL_WOKEN]);
    }
    if (!work) work = take_first(WEFT__LEVEL_WOKEN);
    if (!work && levels > WEFT__LEVEL_BUSY) work = weft__deque_pop(&deques[WEFT__LEVEL_BUSY]);
    if (!work && levels > WEFT__LEVEL_NEW) work = weft__deque_pop(&deques[WEFT__LEVEL_NEW]);
    if (!work) work = take_shared(worker, levels);
    if (work || levels <= WEFT__LEVEL_OFFER) return work;
    work = weft__deque_pop(&deques[WEFT__LEVEL_OFFER]);
    return work ? work : take_first(WEFT__LEVEL_OFFER);
}

/* Interactive tasks come first, except for one choice in CLOCK_EVERY, so that they cannot
 * starve the rest. */
__attribute__((noinline)) static weft__runnable *take_from_anywhere(weft__thread *worker,
                                                                    int levels) {
    weft__runnable *work = NULL;
    unsigned choice = ++worker->fairness.choices;
    if (weft__unlikely(worker->fairness.until_clock-- == 0)) {
        if ((work = take_overlooked(worker, levels))) return work;
    } else if ((work = take_first(INTERACTIVE))) {
        return work;
    }
    if (choice % SHARED_EVERY == 0 && (work = take_shared(worker, levels))) return work;
    if (weft__relaxed_load(&worker->run_next.task) &&
        ++worker->fairness.run_next_streak > RUN_NEXT_IN_A_ROW) {
        worker->fairness.run_next_streak = 0;
        if ((work = take_queued(worker, levels))) return work;
        if (weft__relaxed_load(&worker->may_have_tasks)) note_if_empty(worker);
    }
    weft_task *task = take_run_next(worker);
    if (task) return &task->work;
    worker->fairness.run_next_streak = 0;
    work = take_queued(worker, levels);
    return work ? work : take_first(INTERACTIVE);
}

/* A fast path for the two commonest cases: nothing is shared or overdue, and the worker's next task
 * is the one that it woke last, or its newest new one. */
weft__runnable *weft__queue_take(weft__thread *worker, int levels) {
    weft__deque *deques = worker->deques;
    if (weft__unlikely(filled || worker->fairness.until_clock == 0))
        return take_from_anywhere(worker, levels);
    weft__runnable *work = NULL;
    if (weft__relaxed_load(&worker->run_next.task)) {
        if (!weft__relaxed_load(&worker->may_have_tasks) ||
            worker->fairness.run_next_streak++ < RUN_NEXT_IN_A_ROW) {
            weft_task *task = atomic_exchange(&worker->run_next.task, NULL);
            work = task ? &task->work : NULL;
        }
    } else if (levels > WEFT__LEVEL_NEW && weft__deque_empty(&deques[WEFT__LEVEL_WOKEN]) &&
               weft__deque_empty(&deques[WEFT__LEVEL_BUSY])) {
        worker->fairness.run_next_streak = 0;
        work = weft__deque_pop(&deques[WEFT__LEVEL_NEW]);
    }
    if (!work) return take_from_anywhere(worker, levels);
    worker->fairness.until_clock--;
    return work;
}

/* ---- Looking for work without taking it. ---- */

bool weft__queue_has_own_work(weft__thread *thread) {
    for (int level = 0; level < WEFT__LEVELS; level++)
        if (!weft__deque_empty(&thread->deques[level])) return true;
    return false;
}

/* A bit for each level that has work outside the run-next slots. It may miss later levels once it
 * has found work at one of the levels in `enough`. */
static unsigned find_levels(unsigned enough) {
    unsigned found = filled;
    if (found & 1U << INTERACTIVE) found = (found & ~(1U << INTERACTIVE)) | 1U << WEFT__LEVEL_WOKEN;
    for (weft__thread *thread = weft__active_threads; thread && !(found & enough);
         thread = thread->next_active)
        for (int level = first_deque(thread); level < WEFT__LEVELS; level++)
            if (!(found & 1U << level) && !weft__deque_empty(&thread->deques[level]))
                found |= 1U << level;
    return found;
}

int weft__queues_first_level(void) {
    return __builtin_ctz(find_levels(1U << WEFT__LEVEL_WOKEN) | 1U << WEFT__LEVELS);
}

unsigned weft__queues_waiting(void) {
    unsigned waiting = find_levels(0);
    for (weft__thread *thread = weft__active_threads; thread; thread = thread->next_active)
        if (thread->run_next.task) waiting |= 1U << WEFT__LEVEL_WOKEN;
    return waiting;
}

/* New tasks are in the shared queue mostly because a deque has overflowed. */
bool weft__queues_have_backlog(int64_t tasks) {
    for (weft__thread *thread = weft__active_threads; thread; thread = thread->next_active)
        tasks -= weft__deque_length(&thread->deques[WEFT__LEVEL_NEW]);
    return tasks < 0 || is_filled(WEFT__LEVEL_NEW);
}

static void forget_work(void) {
    memset(shared, 0, sizeof shared);
    filled = 0;
    interactive_running = 0;
}

WEFT__ATFORK(.child = forget_work)
