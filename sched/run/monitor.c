/* The monitor's tick. monitor.h lists its duties. */
#include "sched/run/monitor.h"
#include "atomics/relaxed.h"
#include "base/runtime/check.h"
#include "sched/run/core.h"
#include "sched/run/queue.h"
#include "sched/run/service.h"
#include <weft/runtime.h>

/* In nanoseconds. Ticks slow down while they find nothing to do. */
enum {
    SHORTEST_TICK = 50000,
    LONGEST_TICK = 800000,
    RECLAIM_AFTER = 20000,
    STUCK_AFTER = 200000000
};

static void tick(void);

static weft__alarm tick_alarm = {tick};
static atomic_bool armed;
static _Atomic unsigned interval = SHORTEST_TICK;

void weft__monitor_arm(void) {
    if (!armed && !atomic_exchange(&armed, true))
        weft__alarm_set(&tick_alarm, weft_now() + interval);
}

void weft__monitor_block_begin(weft__thread *thread) {
    weft__relaxed_store(&thread->monitor.is_in_region, true);
    thread->monitor.blocked_at = weft_now();
    weft__monitor_arm();
}

bool weft__monitor_block_end(weft__thread *thread) {
    weft__chaos();
    bool kept = atomic_exchange(&thread->monitor.blocked_at, 0) != 0;
    weft__relaxed_store(&thread->core.is_held, kept);
    weft__relaxed_store(&thread->monitor.is_in_region, false);
    return kept;
}

/* A task can be stolen from a run-next slot only on a second attempt, after the steal delay. */
static weft_task *steal_stale_run_next(weft__thread *thread) {
    uint64_t start = weft__cpu_ticks();
    weft_task *task = weft__queue_steal_run_next(thread);
    if (task || !thread->run_next.task) return task;
    while (weft__cpu_ticks() - start < 2 * WEFT__RUN_NEXT_STEAL_DELAY) weft__cpu_relax();
    return weft__queue_steal_run_next(thread);
}

/* Returns whether it queued a task or reclaimed a core. */
static bool check_thread(weft__thread *thread, uint64_t now) {
    weft_task *task = weft__cores_free() ? steal_stale_run_next(thread) : NULL;
    if (task) weft__queue_push(NULL, &task->work);
    uint64_t since = thread->monitor.blocked_at;
    bool is_reclaimed = since != 0 && since + RECLAIM_AFTER < now &&
                        atomic_compare_exchange_strong(&thread->monitor.blocked_at, &since, 0);
    if (is_reclaimed) weft__core_reclaim();
    return task || is_reclaimed;
}

/* A pinned task may be waiting for a core while it holds one of the host's locks, and the tasks on
 * all the cores may be waiting for that lock. To end such a deadlock, one extra core is lent for
 * each thread that holds a core but has used no processor time since the last check. */
static void lend_for_stuck(uint64_t now) {
    static uint64_t checked_at;
    if (!weft__core_queued() || now - checked_at < STUCK_AFTER) return;
    checked_at = now;
    int stuck = 0;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        if (!thread->core.is_held || thread->monitor.is_in_region) continue;
        uint64_t time = weft__os_cpu_time(thread->os.cpu_clock);
        if (time == 0) continue; /* the thread has just exited */
        stuck += time == thread->monitor.cpu_time;
        thread->monitor.cpu_time = time;
    }
    weft__cores_lend(stuck);
}

/* `armed` is cleared before the final check for work. So a thread that adds work after that check
 * finds the monitor disarmed, and arms it again. */
static void tick(void) {
    uint64_t now = weft_now();
    bool acted = false;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        acted |= check_thread(thread, now);
    interval = acted ? SHORTEST_TICK : interval < LONGEST_TICK ? 2 * interval : LONGEST_TICK;
    lend_for_stuck(now);
    armed = false;
    weft__chaos();
    if (weft__core_queued()) weft__monitor_arm();
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->monitor.blocked_at || (thread->run_next.task && weft__cores_free()))
            weft__monitor_arm();
}

WEFT__REGISTER static void register_alarm(void) { weft__alarm_register(&tick_alarm); }

static void disarm(void) { armed = false; }

WEFT__ATFORK(.child = disarm)
