/* The monitor, which ticks on the service thread. */
#include "sched/monitor.h"
#include "base/checked.h"
#include "sched/core.h"
#include "sched/queue.h"
#include <weft/runtime.h>

/* In nanoseconds. Ticks slow down while they find nothing to do. */
enum { SHORTEST_TICK = 50000, LONGEST_TICK = 800000, BLOCK_LASTS = 20000 };

static void tick(void);

static weft__alarm alarm_clock = {tick, -1};
static atomic_bool armed;
static _Atomic unsigned interval = SHORTEST_TICK;

void weft__monitor_arm(void) {
    if (!armed && !atomic_exchange(&armed, true))
        weft__alarm_set(&alarm_clock, weft_now() + interval);
}

void weft__monitor_block_begin(weft__thread *thread) {
    thread->blocked_at = weft_now();
    weft__monitor_arm();
}

bool weft__monitor_block_end(weft__thread *thread) {
    weft__chaos();
    return atomic_exchange(&thread->blocked_at, 0) != 0;
}

static weft_task *take_overlooked(weft__thread *thread) {
    uint64_t start = weft__cpu_ticks();
    weft_task *woken = weft__queue_steal_woken(thread);
    if (woken || !thread->woken) return woken;
    while (weft__cpu_ticks() - start < 2 * WEFT__WOKEN_DELAY) weft__cpu_relax();
    return weft__queue_steal_woken(thread);
}

static bool relieve(weft__thread *thread, uint64_t now) {
    weft_task *woken = weft__cores_free() ? take_overlooked(thread) : NULL;
    if (woken) weft__queue_push(NULL, &woken->work);
    uint64_t since = thread->blocked_at;
    bool lasted = since != 0 && since + BLOCK_LASTS < now &&
                  atomic_compare_exchange_strong(&thread->blocked_at, &since, 0);
    if (lasted) weft__core_reclaim();
    return woken || lasted;
}

/* It is disarmed before the last look, so whoever comes later arms it again. */
static void tick(void) {
    uint64_t now = weft_now();
    bool acted = false;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        acted |= relieve(thread, now);
    interval = acted ? SHORTEST_TICK : interval < LONGEST_TICK ? 2 * interval : LONGEST_TICK;
    armed = false;
    weft__chaos();
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->blocked_at || (thread->woken && weft__cores_free())) weft__monitor_arm();
}

int weft__monitor_open(uv_loop_t *loop) {
    armed = false;
    return weft__alarm_open(&alarm_clock, loop);
}

void weft__monitor_close(void) { weft__alarm_close(&alarm_clock); }
