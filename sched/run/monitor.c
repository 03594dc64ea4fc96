/* The monitor's tick. monitor.h lists its duties, and says how time slices work. */
#include "sched/run/monitor.h"
#include "base/runtime/check.h"
#include "base/runtime/log.h"
#include "sched/run/core.h"
#include "sched/run/parker.h"
#include "sched/run/queue.h"
#include "sched/run/service.h"
#include "sched/thread/inspector.h"
#include "sched/thread/world.h"
#include <weft/runtime.h>

/* All times here are in nanoseconds. */
enum { MICROSECOND = 1000, MILLISECOND = 1000000 };

weft__setting weft__time_slices = {"time_slices", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                                   .live = true, .value = true};
weft__setting weft__detect_blocking = {"detect_blocking", WEFT__SETTING_CHOICE,
                                       .words = weft__on_or_off, .live = true, .value = true};

/* ---- Blocking regions. ---- */

enum { RECLAIM_AFTER = 20 * MICROSECOND };

void weft__monitor_block_begin(weft__thread *thread) {
    thread->monitor.is_in_region = true;
    weft__slice_end(thread, thread->task);
    thread->monitor.blocked_at = weft_now();
    weft__thread_activate(thread);
    weft__monitor_arm(WEFT__LEVEL_WOKEN);
}

bool weft__monitor_block_end(weft__thread *thread) {
    weft__chaos();
    bool kept = atomic_exchange(&thread->monitor.blocked_at, 0) != 0;
    weft__relaxed_store(&thread->core.is_held, kept);
    thread->monitor.is_in_region = false;
    weft__thread_activate(thread);
    return kept;
}

static bool reclaim_from_region(weft__thread *thread, uint64_t now) {
    uint64_t since = thread->monitor.blocked_at;
    bool is_reclaimed = since != 0 && since + RECLAIM_AFTER < now &&
                        atomic_compare_exchange_strong(&thread->monitor.blocked_at, &since, 0);
    if (is_reclaimed) weft__core_reclaim();
    return is_reclaimed;
}

/* ---- Run-next slots. ---- */

/* A task can be stolen from a run-next slot only on a second attempt, after the steal delay. */
static bool queue_stale_run_next(weft__thread *thread) {
    if (!thread->run_next.task) return false;
    if (!weft__cores_free(WEFT__LEVEL_WOKEN)) return false;
    uint64_t start = weft__cpu_ticks();
    weft_task *task = weft__queue_steal_run_next(thread);
    if (!task) {
        while (weft__cpu_ticks() - start < 2 * WEFT__RUN_NEXT_STEAL_DELAY) weft__cpu_relax();
        task = weft__queue_steal_run_next(thread);
    }
    if (task) weft__queue_push(NULL, &task->work, WEFT__LEVEL_WOKEN);
    return task;
}

/* ---- Time slices. A switch reads no clock: it only counts. The monitor measures a slice from the
 * tick at which it first sees that count. ---- */

enum {
    BUSY_AFTER = 250 * MICROSECOND, /* of processor time */
    SLICE = 10 * MILLISECOND,
    RESAMPLE_AFTER = 20 * MILLISECOND, /* between samples, once a loan covers batch work */
    BLOCKED_AFTER = 300 * MICROSECOND, /* so that a briefly contended lock adds no threads */
    STALLED_SHARE = 16, /* a thread that used less than 1/16 of the time may be blocked */

    /* A thread that has used no processor time for this long counts as blocked, even if the system
     * does not tell its state. */
    SURELY_BLOCKED = 20 * MILLISECOND,

    /* With "detect_blocking" off, a core is lent only to end a deadlock in which a pinned task
     * holds a lock of the host's and waits for a core. This is how long that takes. */
    DEADLOCKED_AFTER = 200 * MILLISECOND,

    /* After a slice that earned a loan, a task is batch work for this many times as long. */
    BUSY_FACTOR = 4,
};

/* The clock of `busy_until`, which wraps around. Its unit is about a millisecond. */
static uint32_t coarse(uint64_t time) { return (uint32_t)(time >> 20); }

/* The longest slice that has run out and then ended with its task, during the present backlog. */
static _Atomic uint64_t longest_finished;

static bool has_backlog(void) {
    return weft__queues_have_backlog(WEFT__MOST_LENT_TO_NEW * weft__cores());
}

/* How long a slice must have lasted to earn a loan for the batch work that is waiting.
 *
 * In a long batch, extra threads start a few tasks sooner, but slow all of them down by sharing the
 * caches. So once tasks are seen to finish, only one that takes twice as long earns a loan. */
static uint64_t slice_length_for(unsigned waiting) {
    if (!(waiting & WEFT__BATCH_LEVELS)) return WEFT_FOREVER;
    uint64_t longest = longest_finished;
    return longest && !(waiting & 1U << WEFT__LEVEL_BUSY) ? 2 * longest : SLICE;
}

void weft__slice_end_loan(weft__thread *thread, weft_task *task) {
    weft__loan loan = thread->core.loan;
    uint64_t now = weft_now(), length = now - thread->monitor.slice_began;
    if (task && loan != WEFT__LOAN_ANY)
        task->work.busy_until = coarse(now + BUSY_FACTOR * length) | 1; /* never 0 */
    if (!task && loan == WEFT__LOAN_BATCH && length > longest_finished && has_backlog())
        longest_finished = length;
    thread->fairness.until_clock = 0; /* a long slice counts as many choices */
    weft__core_set_loan(thread, WEFT__LOAN_NONE);
}

weft__level weft__level_of_busy_task(weft_task *task) {
    if ((int32_t)(task->work.busy_until - coarse(weft_now())) > 0) return WEFT__LEVEL_BUSY;
    task->work.busy_until = 0;
    return WEFT__LEVEL_WOKEN;
}

static void tick(void);
static weft__alarm tick_alarm = {tick};

static void tick_now(void) { weft__alarm_advance(&tick_alarm, weft_now()); }

/* For a thread that has hardly run since the last sample. It may only be waiting for a processor,
 * and more threads would then make things worse. A thread in the SAFE state waits for the runtime
 * itself, such as for a collection or the GPU's driver, and any other task would soon wait there
 * too. */
static bool is_blocked(weft__thread *thread, uint64_t stalled_for, bool has_run) {
    if (!weft__detect_blocking.value)
        return stalled_for >= DEADLOCKED_AFTER && weft__cores_awaited();
    uint32_t world_state = thread->world.state;
    if (!weft__world_is_running(world_state) || world_state == WEFT__ASKED)
        return stalled_for >= DEADLOCKED_AFTER;
    bool was_blocked = thread->core.loan == WEFT__LOAN_ANY;
    if ((was_blocked && !has_run) || stalled_for < BLOCKED_AFTER) return was_blocked;
    weft__os_thread_state state;
    if (!weft__inspect(thread, &state)) return was_blocked;
    return state == WEFT__THREAD_ASLEEP ||
           (state == WEFT__THREAD_STATE_UNKNOWN && stalled_for >= SURELY_BLOCKED);
}

/* Reads the processor time of a thread whose slice has gone on since the last sample. */
static weft__loan sample(weft__thread *thread, uint64_t now, uint64_t slice_length) {
    weft__thread_monitor *seen = &thread->monitor;
    uint64_t cpu_time = weft__os_cpu_time(thread->os.cpu_clock);
    if (cpu_time == 0) return WEFT__LOAN_NONE; /* the thread has just exited */
    bool is_stalled = cpu_time - seen->cpu_time < (now - seen->sampled_at) / STALLED_SHARE;
    bool has_run = cpu_time != seen->cpu_time;
    seen->cpu_time = cpu_time;
    seen->sampled_at = now;
    if (!is_stalled) {
        seen->ran_at = now;
        weft__inspection_discard(thread);
    }
    if (is_stalled && is_blocked(thread, now - seen->ran_at, has_run)) return WEFT__LOAN_ANY;
    if (thread->core.loan == WEFT__LOAN_ANY) { /* the time that it was blocked does not count */
        seen->slice_began = now;
        seen->first_cpu_time = cpu_time;
    }
    if (!weft__time_slices.value) return WEFT__LOAN_NONE;
    uint64_t length = now - seen->slice_began;
    if (cpu_time - seen->first_cpu_time < BUSY_AFTER && !(is_stalled && length >= SLICE))
        return WEFT__LOAN_NONE;
    return length >= slice_length || weft__slice_has_expired(thread) ? WEFT__LOAN_BATCH
                                                                     : WEFT__LOAN_WOKEN;
}

static void note_new_slice(weft__thread *thread, unsigned slices, uint64_t now) {
    weft__thread_monitor *seen = &thread->monitor;
    weft__inspection_discard(thread);
    seen->slices = slices;
    seen->sampled_at = seen->ran_at = now;
    seen->slice_began = now;
    seen->cpu_time = seen->first_cpu_time = weft__os_cpu_time(thread->os.cpu_clock);
}

/* Returns the thread's loan if that has just been raised, and otherwise WEFT__LOAN_NONE. A slice
 * may end just before it gets a loan. The next tick, or the next slice's end, takes that back. */
static weft__loan check_slice(weft__thread *thread, uint64_t now, uint64_t slice_length) {
    unsigned slices = thread->core.slices;
    weft__loan before = thread->core.loan, loan = WEFT__LOAN_NONE;
    if (thread->core.is_held && !thread->monitor.is_in_region) {
        if (slices != thread->monitor.slices || thread->monitor.slice_began == 0)
            note_new_slice(thread, slices, now);
        else if (before >= WEFT__LOAN_BATCH && now - thread->monitor.sampled_at < RESAMPLE_AFTER)
            loan = before;
        else
            loan = sample(thread, now, slice_length);
    }
    weft__chaos();
    if (loan != before) weft__core_set_loan(thread, loan);
    return loan > before ? loan : WEFT__LOAN_NONE;
}

/* ---- Ticks. They slow down while they find nothing to do, as far as the waiting work allows. ----
 */

enum { SHORTEST_INTERVAL = 50 * MICROSECOND };
static const unsigned LONGEST_INTERVAL[WEFT__LEVELS] = {500 * MICROSECOND, MILLISECOND, MILLISECOND,
                                                        4 * MILLISECOND};

_Atomic int weft__monitor_armed_for = WEFT__LEVELS;
static _Atomic unsigned interval;
static _Atomic uint64_t ticked_at;

void weft__monitor_arm_slowly(weft__level level) {
    int before = weft__monitor_armed_for;
    do
        if (before <= (int)level) return;
    while (!atomic_compare_exchange_weak(&weft__monitor_armed_for, &before, level));
    uint64_t now = weft_now();
    unsigned longest = LONGEST_INTERVAL[level], wanted = interval;
    if (now - ticked_at > 2 * longest) interval = wanted = SHORTEST_INTERVAL;
    weft__alarm_advance(&tick_alarm, now + (wanted < longest ? wanted : longest));
}

/* A bit for each level at which something waits for a core. */
static unsigned find_waiting(void) { return weft__queues_waiting() | weft__cores_awaited(); }

/* Whether the thread needs no visit from a tick or a thief, until it next does something. */
static bool is_dormant(weft__thread *thread) {
    bool has_lost_core = thread->monitor.is_in_region ? thread->monitor.blocked_at == 0
                                                      : thread->core.loan == WEFT__LOAN_ANY;
    return (has_lost_core || !thread->core.is_held) && !thread->run_next.task &&
           !weft__queue_has_own_work(thread);
}

/* A blocked thread is dormant, and may begin to compute without telling. So each tick also samples
 * those among the next few of all records. */
static void check_some_blocked(uint64_t now, uint64_t slice_length) {
    enum { AT_ONCE = 16 };
    static weft__thread *next;
    if (!next) next = weft__threads();
    for (int count = 0; next && count < AT_ONCE; count++, next = next->next)
        if (!next->is_active && next->core.loan) check_slice(next, now, slice_length);
}

/* Returns whether it did something that work was waiting for. */
static bool check_thread(weft__thread *thread, uint64_t now, unsigned waiting,
                         uint64_t slice_length) {
    bool acted = reclaim_from_region(thread, now);
    if (waiting) {
        weft__loan loan = check_slice(thread, now, slice_length);
        acted |= loan == WEFT__LOAN_ANY || (loan && waiting & 1U << WEFT__LEVEL_WOKEN);
    }
    acted |= queue_stale_run_next(thread);
    if (is_dormant(thread)) weft__thread_deactivate_if(thread, is_dormant);
    return acted;
}

static void warn_if_lasting(bool lacks_threads, uint64_t now) {
    enum { SECONDS = 10 };
    static uint64_t warn_at; /* 0 while there are enough threads */
    if (!lacks_threads) {
        warn_at = 0;
    } else if (warn_at == 0) {
        warn_at = now + SECONDS * UINT64_C(1000) * MILLISECOND;
    } else if (now >= warn_at) {
        warn_at = WEFT_FOREVER;
        weft__log(WEFT__LOG_WARNING,
                  "new tasks have waited %d s for a thread: other tasks are blocked in system "
                  "calls, and max_threads allows no more",
                  SECONDS);
    }
}

/* The monitor is disarmed before the final check for work. So a thread that adds work after that
 * check finds it disarmed, and arms it again. */
static void tick(void) {
    uint64_t now = weft_now();
    /* No slice is judged in a pause: a stopped thread looks blocked, and the stopper looks busy. */
    unsigned waiting = weft__world_is_pausing() ? 0 : find_waiting();
    if (longest_finished && !has_backlog()) longest_finished = 0;
    uint64_t slice_length = slice_length_for(waiting);
    bool acted = false;
    for (weft__thread *thread = weft__active_threads; thread; thread = thread->next_active)
        acted |= check_thread(thread, now, waiting, slice_length);
    if (waiting) check_some_blocked(now, slice_length);
    warn_if_lasting(waiting && weft__cores_update_limits(), now);
    if (weft__poller_is_unattended()) weft__the_poller->check();
    if (acted)
        interval = SHORTEST_INTERVAL;
    else if (interval < LONGEST_INTERVAL[WEFT__LEVEL_OFFER])
        interval *= 2;
    ticked_at = weft_now();

    weft__monitor_armed_for = WEFT__LEVELS;
    weft__chaos();
    waiting = find_waiting();
    if (weft__poller_is_unattended()) waiting |= 1U << WEFT__LEVEL_WOKEN;
    for (weft__thread *thread = weft__active_threads; thread; thread = thread->next_active)
        if (thread->monitor.blocked_at) waiting |= 1U << WEFT__LEVEL_WOKEN;
    if (!(waiting & 1U << WEFT__LEVEL_NEW)) longest_finished = 0;
    if (waiting) weft__monitor_arm(__builtin_ctz(waiting));
}

WEFT__REGISTER static void register_alarm(void) {
    weft__alarm_register(&tick_alarm);
    weft__inspector_report_to(tick_now);
}

static void disarm(void) {
    weft__monitor_armed_for = WEFT__LEVELS;
    longest_finished = 0;
}

WEFT__ATFORK(.child = disarm)
