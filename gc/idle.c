/* Allocation drives most collections, so a program that stops allocating would keep its garbage for
 * ever. The idle thread runs a full collection then, and returns the free pages to the system.
 *
 * Any code that runs may drop the last pointer to an object. So each idle collection watches for
 * the next sign of activity: an allocation's slow path, or a thread that wakes or goes to sleep in
 * Weft. Without one, the idle thread sleeps with no deadline. Finalizers are activity too, so what
 * they let go is found by the next collection. After activity, the thread waits for a period of
 * "gc_idle_ms" with little allocation, and for as long as PAYBACK demands.
 *
 * The stop is a quiet one (sched/thread/world.h), which is refused if some thread is running, or is
 * in a system call that a signal would interrupt. Such threads are invited to stop at their next
 * safepoint, and their answer brings another attempt at once. A thread may also move to a wait in
 * which it can be stopped without calling Weft, so a few more attempts follow at growing intervals.
 *
 * The idle thread is attached only during an attempt. */
#include "gc/idle.h"
#include "atomics/futex.h"
#include "atomics/platform.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/lock.h"
#include "gc/heap/space.h"
#include "gc/policy.h"
#include "gc/trigger.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include <stdlib.h>
#include <weft/runtime.h>

enum {
    /* The memory that makes a thread worthwhile, in a process that has Weft's threads already and
     * in one that has none. */
    WORTH_ANOTHER_THREAD = 4 << 20,
    WORTH_A_FIRST_THREAD = 32 << 20,
    /* A period is busy if it allocates more than this plus an eighth of the heap. */
    TRICKLE = 8 << 20,
    /* After the first BURST, the gap between idle collections is at least PAYBACK times a
       collection's processor time. */
    PAYBACK = 100,
    BURST = 3,
    MOST_RETRIES = 4,
    KEPT_FREE = 256 << 10,
};

/* The bits of `news`. */
enum { ACTIVITY = 1, ANSWER = 2, NEW_DELAY = 4, END = 8 };

static _Atomic uint32_t news; /* the futex that the idle thread sleeps on */
static atomic_bool is_exiting;
static _Atomic uint32_t is_attempting; /* a futex for disable_at_exit */
WEFT__THREAD_LOCAL(bool, is_idle_thread, false)

static void announce(uint32_t bit) {
    if (!(news & bit) && !(atomic_fetch_or(&news, bit) & bit)) weft__futex_wake(&news, 1);
}

static void on_activity(void) {
    if (*is_idle_thread()) return;
    weft__world_watch(NULL);
    announce(ACTIVITY);
}

static void on_answer(void) { announce(ANSWER); }
static void on_new_delay(void) { announce(NEW_DELAY); }

static const weft__setting_word off[] = {{"off", 0}, {0}};
weft__setting weft__idle_delay = {
    "gc_idle_ms", WEFT__SETTING_COUNT, 1, 86400000, off, .live = true, .changed = on_new_delay,
    .value = 2000};

/* ---- On the idle thread. ---- */

static uint64_t period(void) { return weft__idle_delay.value * 1000000; }

/* Sleeps until there is news of one of those kinds or of the end, and returns it, or 0 at the
 * deadline. */
static uint32_t await_news(uint32_t kinds, uint64_t deadline) {
    uint32_t seen;
    while (!((seen = news) & (kinds | END)) && weft__futex_wait(&news, seen, deadline)) continue;
    return seen & (kinds | END);
}

/* Sleeps until a whole period has had little allocation, and until `earliest`. Returns any news
 * that cut it short. */
static uint32_t await_idle(uint64_t earliest) {
    for (;;) {
        news &= ~(uint32_t)NEW_DELAY;
        int64_t before = weft__policy_allocated();
        uint64_t now = weft_now(), length = period();
        uint64_t end = now + length > earliest ? now + length : earliest;
        uint32_t heard = await_news(ANSWER | NEW_DELAY, length ? end : WEFT_FOREVER);
        if (heard == NEW_DELAY) continue;
        if (heard) return heard;
        double periods = (double)(end - now) / (double)length;
        double trickle = (double)TRICKLE + (double)weft__space_used() / 8;
        if ((double)(weft__policy_allocated() - before) <= periods * trickle) return 0;
    }
}

/* Any thread that wakes or goes to sleep after this call counts as activity. If the call is made in
 * a pause, no thread can be missed. */
static void watch_for_activity(void *unused) {
    (void)unused;
    news &= ~(uint32_t)ACTIVITY;
    weft__world_watch(on_activity);
}

static bool may_collect(void) {
    size_t minimum = weft__heap_minimum.value;
    return period() && weft__may_collect() &&
           (weft__space_used() >= minimum || weft__policy_outside() >= WORTH_ANOTHER_THREAD);
}

static void return_free_pages(void) {
    size_t minimum = weft__heap_minimum.value, used = weft__space_used();
    weft__trim_heap(minimum > used + KEPT_FREE ? minimum - used : KEPT_FREE);
}

/* A pause is stretched on a busy machine, so the thread's processor time bounds it. That clock may
 * advance only in ticks, as on Windows. */
static uint64_t time_worked(uint64_t pause, uint64_t processor_time) {
    enum { LONGEST_TICK_NS = 16000000 };
    return pause < processor_time + LONGEST_TICK_NS ? pause : processor_time + LONGEST_TICK_NS;
}

/* False if the thread could not attach, or a wanted collection did not run. If a stop was tried, it
 * sets *cost to the collection's time, multiplied by the number of markers. */
static bool attempt(bool may_invite, uint64_t *cost) {
    watch_for_activity(NULL);
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return false;
    bool is_done = !may_collect(), may_stop = !is_done && weft__world_may_stop_quietly();
    if (may_stop) {
        int clock = weft__os_cpu_clock();
        uint64_t worked_before = weft__os_cpu_time(clock);
        int64_t paused_before = weft__gc_counts.pause_ns;
        is_done = weft__collect(&(weft__cycle_request){
            .full = true, .stop = WEFT__STOP_QUIETLY, .before_restart = watch_for_activity});
        *cost = time_worked((uint64_t)(weft__gc_counts.pause_ns - paused_before),
                            weft__os_cpu_time(clock) - worked_before) *
                (uint64_t)weft__gc_counts.markers;
    }
    weft__world_end_quiet_stop(is_done || !may_invite ? NULL : on_answer);
    return_free_pages();
    weft__leave(self);
    weft_thread_detach();
    if (may_stop) weft__scheduler_trim_stacks(); /* those of dead coroutines */
    return is_done;
}

/* A token bucket: returns the time by which the collections so far are paid for. Time saved up
 * counts for at most BURST collections like this one. */
static uint64_t charge(uint64_t paid_at, uint64_t cost) {
    uint64_t now = weft_now(), price = PAYBACK * cost, saved = (BURST - 1) * price;
    return (paid_at + saved > now ? paid_at : now - saved) + price;
}

static void serve(void *unused) {
    (void)unused;
    *is_idle_thread() = true;
    uint64_t paid_at = 0, retry_at = WEFT_FOREVER;
    for (unsigned retries = 0;;) {
        uint32_t heard = await_news(ACTIVITY | ANSWER, retry_at);
        if (heard == ACTIVITY) heard |= await_idle(paid_at);
        if (heard & END) break;
        if (heard) retries = 0;
        news &= ~(uint32_t)ANSWER;
        retry_at = WEFT_FOREVER;
        uint64_t cost = 0;
        is_attempting = true;
        bool is_answer = heard & ANSWER;
        bool is_done = is_exiting || attempt(!is_answer, &cost);
        is_attempting = false;
        weft__futex_wake(&is_attempting, 1);
        /* An attempt that follows an answer invites nobody, and if it is refused a whole period
         * passes before the next. Otherwise invitations and answers could alternate without end. */
        if (!is_done && is_answer)
            announce(ACTIVITY);
        else if (!is_done && retries < MOST_RETRIES)
            retry_at = weft_now() + (period() << ++retries);
        if (cost) paid_at = charge(paid_at, cost);
        if (retry_at < paid_at) retry_at = paid_at;
    }
    weft__world_watch(NULL);
    weft__world_end_quiet_stop(NULL);
}

/* ---- Starting and ending it. ---- */

static weft__lock lock; /* guards the start and the end */
static weft__os_thread handle;
static atomic_bool is_started;

/* Roots count because the stacks of suspended coroutines are among them. */
static bool is_worth_a_thread(void) {
    int64_t at_stake =
        (int64_t)weft__space_resident() + weft__policy_outside() + weft__gc_counts.root_bytes;
    return at_stake >= (weft__scheduler.running ? WORTH_ANOTHER_THREAD : WORTH_A_FIRST_THREAD);
}

/* The host's exit handlers may destroy what its hooks and finalizers use. The wait is limited,
 * since a hook may need a lock that the exiting thread holds. */
static void disable_at_exit(void) {
    enum { LONGEST_WAIT_NS = 1000000000 };
    is_exiting = true;
    uint64_t deadline = weft_now() + LONGEST_WAIT_NS;
    while (is_attempting && weft__futex_wait(&is_attempting, true, deadline)) continue;
}

/* If the system has no thread to give, a later use tries again. */
static void start(void) {
    enum { RETRY_NS = 1000000000 };
    static uint64_t retry_at;
    static bool has_exit_handler;
    if (is_started || is_exiting || weft_now() < retry_at) return;
    if (!has_exit_handler) has_exit_handler = weft__process_atexit(disable_at_exit);
    news = ACTIVITY;
    is_started =
        weft__os_thread_start(&handle, serve, NULL, (weft__os_thread_options){"weft idle"}) == 0;
    if (!is_started) retry_at = weft_now() + RETRY_NS;
}

void weft__idle_note_use(void) {
    if (weft__relaxed_load(&is_started)) {
        announce(ACTIVITY);
        return;
    }
    if (!weft__relaxed_load(&weft__idle_delay.value)) return;
    const weft__thread *thread = weft__thread_self();
    if (!weft__collector.running || (thread && weft__is_critical(thread)) || !is_worth_a_thread())
        return;
    if (!weft__lock_try(&lock)) return;
    start();
    weft__lock_release(&lock);
}

static void await_end(void *unused) {
    (void)unused;
    weft__os_thread_join(handle);
}

void weft__idle_stop(void) {
    weft__lock_acquire(&lock);
    if (is_started) {
        announce(END);
        weft__run_safe(await_end, NULL);
        is_started = false;
    }
    weft__lock_release(&lock);
}

/* In a child of fork(), weft__idle_note_use starts another thread. */
static void forget_thread(void) {
    is_started = false;
    is_attempting = false;
    weft__world_watch(NULL);
}

WEFT__ATFORK(.lock = &lock, .child = forget_thread)
