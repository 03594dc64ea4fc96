/* The run queues, and the order in which a worker takes from them. A worker prefers the newest
 * work, which is warm in its cache. The constants below bound how long older work can be passed
 * over. */
#include "sched/run/queue.h"
#include "atomics/relaxed.h"
#include "base/runtime/check.h"
#include "base/util/hash.h"
#include "sched/run/core.h"
#include "sched/run/monitor.h"
#include "sched/run/timeline.h"
#include "sched/thread/topology.h"

enum {
    RUN_NEXT_IN_A_ROW = 3,
    SHARED_EVERY = 4,       /* scheduler ticks; serves timers, I/O and yielded tasks */
    CLOCK_EVERY = 61,       /* scheduler ticks between readings of the clock */
    OLDEST_EVERY = 1000000, /* processor ticks; nothing starves at the top of a deque */
};

typedef struct fifo {
    alignas(WEFT__CACHE_LINE) atomic_bool filled;
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    weft__runnable *first, *last;
} fifo;

static fifo shared, interactive;
static _Atomic int interactive_running;

static void append(fifo *to, weft__runnable *work) {
    work->next = NULL;
    weft__spin_lock(&to->lock);
    if (to->first) {
        to->last->next = work;
    } else {
        to->first = work;
        to->filled = true;
    }
    to->last = work;
    weft__spin_unlock(&to->lock);
}

static weft__runnable *take_first(fifo *from) {
    if (!from->filled) return NULL;
    weft__spin_lock(&from->lock);
    weft__runnable *work = from->first;
    if (work) from->first = work->next;
    if (work && !from->first) from->filled = false;
    if (work && work->is_interactive) interactive_running++;
    weft__spin_unlock(&from->lock);
    return work;
}

void weft__queue_push(weft__thread *thread, weft__runnable *work) {
    weft__check(!thread || thread == weft__thread_self());
    if (weft__unlikely(work->is_interactive))
        append(&interactive, work);
    else if (!thread || !weft__deque_push(&thread->deque, work))
        append(&shared, work);
    weft__cores_notify();
}

bool weft__queues_starve_interactive(void) {
    return interactive.filled && interactive_running == 0;
}
bool weft__queue_runs_alone(const weft_task *task) {
    return task->work.is_interactive && interactive_running == 1;
}
weft__runnable *weft__queue_take_starved(void) {
    return interactive_running == 0 ? take_first(&interactive) : NULL;
}

void weft__queues_add_interactive(int change) {
    interactive_running += change;
    if (change < 0 && interactive.filled) weft__cores_notify();
}

void weft__queue_push_run_next(weft__thread *worker, weft_task *task) {
    weft__check(worker == weft__thread_self() && worker->is_worker);
    if (weft__unlikely(task->work.is_interactive)) {
        weft__queue_push(worker, &task->work);
        return;
    }
    weft__relaxed_store(&worker->run_next.seen_at, 0);
    weft_task *displaced = atomic_exchange(&worker->run_next.task, task);
    if (displaced) weft__queue_push(worker, &displaced->work);
    if (weft__cores_free()) weft__monitor_arm();
}

static weft_task *take_run_next(weft__thread *thread) {
    return weft__relaxed_load(&thread->run_next.task)
               ? atomic_exchange(&thread->run_next.task, NULL)
               : NULL;
}

void weft__queue_flush_run_next(weft__thread *worker) {
    weft_task *task = take_run_next(worker);
    if (task) weft__queue_push(worker, &task->work);
}

/* The first thief to see the task records the time, so that its worker need not read the clock at
 * each wake-up. */
weft_task *weft__queue_steal_run_next(weft__thread *victim) {
    if (!victim->run_next.task) return NULL;
    uint64_t now = weft__cpu_ticks(), seen = weft__relaxed_load(&victim->run_next.seen_at);
    if (seen == 0) weft__relaxed_store(&victim->run_next.seen_at, now);
    return seen != 0 && now - seen > WEFT__RUN_NEXT_STEAL_DELAY ? take_run_next(victim) : NULL;
}

/* The list is walked as a ring, from the thread after the thief, which spreads thieves out. */
static weft__thread *after(const weft__thread *thread) {
    return thread->next ? thread->next : weft__threads();
}

/* Records a steal in the trace. An offer may have no work left behind it, so job.c records
 * those. */
static weft__runnable *note_steal(const weft__thread *victim, weft__runnable *work) {
    if (weft__tracing() && work && !work->is_offer && victim != weft__thread_self())
        weft__timeline_steal(victim, weft__container(work, weft_task, work));
    return work;
}

weft__runnable *weft__queue_steal(weft__thread *thief) {
    int here = weft__topology_place();
    if (weft__relaxed_load(&thief->place) != here) weft__relaxed_store(&thief->place, here);
    thief->stack_cache.node = weft__topology_node(here);
    for (int radius = weft__topology_nearest(); radius <= WEFT__FARTHEST; radius++) {
        for (weft__thread *victim = after(thief); victim != thief; victim = after(victim)) {
            if (weft__topology_distance(here, weft__relaxed_load(&victim->place)) > radius)
                continue;
            weft__chaos();
            weft__runnable *work = weft__deque_steal(&victim->deque);
            if (work) return note_steal(victim, work);
            weft_task *task = weft__queue_steal_run_next(victim);
            if (task) return note_steal(victim, &task->work);
        }
    }
    return NULL;
}

/* At most once in OLDEST_EVERY: a task that is stuck in some worker's run-next slot, or else the
 * oldest work of a random non-empty deque, which may be the worker's own. */
static weft__runnable *take_oldest(weft__thread *worker) {
    uint64_t now = weft__cpu_ticks();
    if (now - worker->fairness.oldest_taken_at < OLDEST_EVERY) return NULL;
    worker->fairness.oldest_taken_at = now;
    weft__thread *picked = worker;
    uint64_t candidates = 0;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        weft_task *stale = weft__queue_steal_run_next(thread);
        if (stale) return note_steal(thread, &stale->work);
        if (!weft__deque_empty(&thread->deque) &&
            weft__random(&worker->fairness.random) % ++candidates == 0)
            picked = thread;
    }
    return note_steal(picked, weft__deque_steal(&picked->deque));
}

static weft__runnable *take_queued(weft__thread *worker) {
    weft__runnable *work = weft__deque_pop(&worker->deque);
    return work ? work : take_first(&shared);
}

/* Interactive tasks come first, except on one scheduler tick in CLOCK_EVERY, so that they cannot
 * starve the rest. */
weft__runnable *weft__queue_take(weft__thread *worker) {
    weft__runnable *work = NULL;
    unsigned tick = ++worker->fairness.ticks;
    if (weft__unlikely(tick % CLOCK_EVERY == 0) && (work = take_oldest(worker))) return work;
    if (weft__unlikely(interactive.filled) && tick % CLOCK_EVERY != 1 &&
        (work = take_first(&interactive)))
        return work;
    if (tick % SHARED_EVERY == 0 && (work = take_first(&shared))) return work;
    if (weft__relaxed_load(&worker->run_next.task) &&
        ++worker->fairness.run_next_streak > RUN_NEXT_IN_A_ROW) {
        worker->fairness.run_next_streak = 0;
        if ((work = take_queued(worker))) return work;
    }
    weft_task *task = take_run_next(worker);
    if (task) return &task->work;
    worker->fairness.run_next_streak = 0;
    work = take_queued(worker);
    return work ? work : take_first(&interactive);
}

bool weft__queues_have_work(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (!weft__deque_empty(&thread->deque)) return true;
    return shared.filled || interactive.filled;
}

bool weft__queues_have_run_next(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->run_next.task) return true;
    return false;
}

static void forget_work(void) {
    shared = (fifo){0};
    interactive = (fifo){0};
    interactive_running = 0;
}

WEFT__ATFORK(.child = forget_work)
