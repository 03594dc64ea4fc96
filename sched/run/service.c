/* The service thread's loop, its alarms, and its pending work. */
#include "sched/run/service.h"
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/core.h"
#include "sched/run/trim.h"
#include "sched/run/worker.h"
#include "sched/thread/on_demand.h"
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

enum {
    TRIM_AFTER_MS = 2000,
    TRIM_REST_NS = 300000, /* between the steps of a trim */
    RETRY_WORKER_MS = 100,
    WARN_AFTER_MS = 10000,
    DISMISS_AFTER_MS = 2000
};

static weft__os_thread handle;
static weft__alarm *alarms; /* complete before main */
static _Atomic unsigned pending;

static _Atomic uint32_t wake_ups; /* the futex that the thread sleeps on */

/* When the thread will wake by itself, or 0 while it is awake. The thread reads the alarms again
 * after setting this, so either it sees a new deadline, or weft__alarm_set sees this value and
 * wakes it. */
static _Atomic uint64_t sleeps_until;

static void wake(void) {
    wake_ups++;
    weft__futex_wake(&wake_ups, 1);
}

void weft__service_ask(weft__pending_work work) {
    if (!(pending & work) && !(atomic_fetch_or(&pending, work) & work)) wake();
}

/* ---- Alarms. ---- */

void weft__alarm_register(weft__alarm *alarm) {
    alarm->next = alarms;
    alarms = alarm;
}

void weft__alarm_set(weft__alarm *alarm, uint64_t deadline) {
    alarm->deadline = deadline;
    if (deadline < sleeps_until) wake();
}

void weft__alarm_advance(weft__alarm *alarm, uint64_t deadline) {
    uint64_t before = alarm->deadline;
    do
        if (before != 0 && before <= deadline) return;
    while (!atomic_compare_exchange_weak(&alarm->deadline, &before, deadline));
    if (deadline < sleeps_until) wake();
}

static void set_after(weft__alarm *alarm, uint64_t milliseconds) {
    weft__alarm_set(alarm, weft_now() + milliseconds * 1000000);
}

static void fire_due_alarms(void) {
    uint64_t now = weft_now();
    for (weft__alarm *alarm = alarms; alarm; alarm = alarm->next) {
        uint64_t deadline = alarm->deadline;
        if (deadline && deadline <= now &&
            atomic_compare_exchange_strong(&alarm->deadline, &deadline, 0))
            alarm->fire();
    }
}

static uint64_t earliest_deadline(void) {
    uint64_t earliest = WEFT_FOREVER;
    for (const weft__alarm *alarm = alarms; alarm; alarm = alarm->next) {
        uint64_t deadline = alarm->deadline;
        if (deadline && deadline < earliest) earliest = deadline;
    }
    return earliest;
}

/* ---- Pending work. Long work is done in steps, so that timers fire in between. ---- */

static void trim(void), call_factory(void), dismiss_workers(void);
static weft__alarm trim_alarm = {trim}, worker_alarm = {call_factory},
                   dismiss_alarm = {dismiss_workers};

static void trim_later(void) { set_after(&trim_alarm, weft__chaos_is_on() ? 1 : TRIM_AFTER_MS); }

static void trim(void) {
    if (!weft__trim_is_under_way()) pending &= ~WEFT__PENDING_TRIM;
    if (weft__trim_step())
        weft__alarm_set(&trim_alarm, weft_now() + TRIM_REST_NS);
    else if (pending & WEFT__PENDING_TRIM)
        trim_later();
}

/* While no worker can be started, the bit stays set, so that further requests do not wake the
 * thread. */
static void add_worker(void) {
    static unsigned refusals; /* in a row */
    pending &= ~WEFT__PENDING_ADD_WORKER;
    int error = weft__cores_lack_worker() ? weft__workers_add() : 0;
    refusals = error ? refusals + 1 : 0;
    if (!error) {
        weft__cores_update_limits();
        return;
    }
    if (refusals == WARN_AFTER_MS / RETRY_WORKER_MS)
        weft__log(
            WEFT__LOG_WARNING,
            "tasks have waited %d s for a thread: %d workers are busy, pinned or blocked, and "
            "max_threads or the system allows no more",
            WARN_AFTER_MS / 1000, weft__workers_count());
    pending |= WEFT__PENDING_ADD_WORKER;
    set_after(&worker_alarm, RETRY_WORKER_MS);
}

/* If the alarm is set, a retry is on its way already. */
static void run_factory(void) {
    if (!worker_alarm.deadline) add_worker();
}

/* Starting a thread means waiting until the kernel runs it, which takes milliseconds behind busy
 * tasks. Timers must go on meanwhile, so workers are added by a second thread, the factory. */
static weft__on_demand factory = {"weft factory", run_factory};

/* With no thread for the factory it tries here, which also arranges a retry. */
static void call_factory(void) {
    if (weft__on_demand_start(&factory))
        weft__on_demand_call(&factory);
    else
        add_worker();
}

static void dismiss_workers(void) {
    static int next;
    pending &= ~WEFT__PENDING_DISMISS;
    next = weft__workers_dismiss_some(next);
    if (weft__workers_have_surplus()) set_after(&dismiss_alarm, next ? 1 : DISMISS_AFTER_MS);
}

static bool is_new(weft__pending_work work, const weft__alarm *alarm) {
    return (pending & work) && !alarm->deadline;
}

static void start_pending_work(void) {
    if (atomic_fetch_and(&pending, ~WEFT__PENDING_CANCEL) & WEFT__PENDING_CANCEL)
        weft__cancel_deliver();
    if (is_new(WEFT__PENDING_ADD_WORKER, &worker_alarm)) call_factory();
    if (is_new(WEFT__PENDING_TRIM, &trim_alarm)) trim_later();
    if (is_new(WEFT__PENDING_DISMISS, &dismiss_alarm)) set_after(&dismiss_alarm, DISMISS_AFTER_MS);
}

/* ---- The thread. ---- */

static void serve(void *unused) {
    (void)unused;
    weft__os_thread_wake_promptly();
    for (uint32_t seen = wake_ups; !(pending & WEFT__PENDING_END); seen = wake_ups) {
        start_pending_work();
        fire_due_alarms();
        uint64_t deadline = earliest_deadline();
        sleeps_until = deadline;
        weft__chaos();
        if (earliest_deadline() == deadline) weft__futex_wait(&wake_ups, seen, deadline);
        sleeps_until = 0;
    }
}

int weft__service_start(void) {
    pending &= ~WEFT__PENDING_END;
    int error =
        weft__os_thread_start(&handle, serve, NULL, (weft__os_thread_options){"weft service"});
    return error ? weft_fail(WEFT_ENOMEM, "cannot start the service thread: %s", strerror(error))
                 : 0;
}

static void await_end(void *unused) {
    (void)unused;
    weft__os_thread_join(handle);
}

void weft__service_stop(void) {
    weft__service_ask(WEFT__PENDING_END);
    weft__run_safe(await_end, NULL);
    weft__on_demand_stop(&factory);
}

static void forget_pending_work(void) {
    pending = 0;
    sleeps_until = 0;
    weft__on_demand_forget(&factory);
    for (weft__alarm *alarm = alarms; alarm; alarm = alarm->next) alarm->deadline = 0;
}

WEFT__ATFORK(.child = forget_pending_work)

static void ask_for_trim(void) { weft__service_ask(WEFT__PENDING_TRIM); }

WEFT__REGISTER static void register_alarms(void) {
    weft__ask_for_trim = ask_for_trim;
    weft__alarm_register(&trim_alarm);
    weft__alarm_register(&worker_alarm);
    weft__alarm_register(&dismiss_alarm);
}
