/* The monitor, which ticks on the service thread. */
#include "sched/run/monitor.h"
#include "atomics/relaxed.h"
#include "base/runtime/check.h"
#include "sched/run/core.h"
#include "sched/run/queue.h"
#include "sched/run/service.h"
#include <weft/runtime.h>

/* In nanoseconds. Ticks slow down while they find nothing to do. */
enum { SHORTEST_TICK = 50000, LONGEST_TICK = 800000, BLOCK_LASTS = 20000, STUCK_AFTER = 200000000 };

static void tick(void);

static weft__alarm alarm_clock = {tick};
static atomic_bool armed;
static _Atomic unsigned interval = SHORTEST_TICK;

void weft__monitor_arm(void) {
    if (!armed && !atomic_exchange(&armed, true))
        weft__alarm_set(&alarm_clock, weft_now() + interval);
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

static weft_task *take_overlooked(weft__thread *thread) {
    uint64_t start = weft__cpu_ticks();
    weft_task *woken = weft__queue_steal_run_next(thread);
    if (woken || !thread->run_next.task) return woken;
    while (weft__cpu_ticks() - start < 2 * WEFT__RUN_NEXT_STEAL_DELAY) weft__cpu_relax();
    return weft__queue_steal_run_next(thread);
}

static bool relieve(weft__thread *thread, uint64_t now) {
    weft_task *woken = weft__cores_free() ? take_overlooked(thread) : NULL;
    if (woken) weft__queue_push(NULL, &woken->work);
    uint64_t since = thread->monitor.blocked_at;
    bool lasted = since != 0 && since + BLOCK_LASTS < now &&
                  atomic_compare_exchange_strong(&thread->monitor.blocked_at, &since, 0);
    if (lasted) weft__core_reclaim();
    return woken || lasted;
}

/* A pinned task may wait for a core while it holds a lock of the host's, and the tasks that have
 * the cores may wait for that lock. They are known by using no processor time. */
static void lend_for_stuck(uint64_t now) {
    static uint64_t looked_at;
    if (!weft__core_queued() || now - looked_at < STUCK_AFTER) return;
    looked_at = now;
    int stuck = 0;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        if (!thread->core.is_held || thread->monitor.is_in_region) continue;
        uint64_t time = weft__os_cpu_time(thread->os.cpu_clock);
        if (time == 0) continue; /* it has just ended */
        stuck += time == thread->monitor.cpu_time;
        thread->monitor.cpu_time = time;
    }
    weft__cores_lend(stuck);
}

/* It is disarmed before the last look, so whoever comes later arms it again. */
static void tick(void) {
    uint64_t now = weft_now();
    bool acted = false;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        acted |= relieve(thread, now);
    interval = acted ? SHORTEST_TICK : interval < LONGEST_TICK ? 2 * interval : LONGEST_TICK;
    lend_for_stuck(now);
    armed = false;
    weft__chaos();
    if (weft__core_queued()) weft__monitor_arm();
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->monitor.blocked_at || (thread->run_next.task && weft__cores_free()))
            weft__monitor_arm();
}

WEFT__REGISTER static void register_alarm(void) { weft__alarm_register(&alarm_clock); }

static void disarm(void) { armed = false; }

WEFT__ATFORK(.child = disarm)
