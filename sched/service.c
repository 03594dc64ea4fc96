/* The service thread and its loop. */
#include "sched/service.h"
#include "base/log.h"
#include "sched/alarm.h"
#include "sched/call.h"
#include "sched/cancel.h"
#include "sched/core.h"
#include "sched/monitor.h"
#include "sched/timer.h"
#include "sched/worker.h"
#include <errno.h>
#include <string.h>
#include <weft/error.h>

enum { TRIM_AFTER_MS = 1000, RETRY_WORKER_MS = 100 };

static uv_loop_t loop;
static uv_async_t doorbell;
static uv_timer_t trim_timer, worker_timer;
static pthread_t handle;
static _Atomic unsigned chores;

static _Atomic unsigned ringing; /* the doorbell is not closed while any thread is */
static atomic_bool answers;

__attribute__((noinline)) void weft__service_ask(weft__chore chore) {
    if ((chores & chore) || (atomic_fetch_or(&chores, chore) & chore)) return;
    int saved_errno = errno;
    ringing++;
    if (answers) uv_async_send(&doorbell);
    ringing--;
    errno = saved_errno;
}

/* A few at a time, so that timers are served in between. */
static void trim(uv_timer_t *timer) {
    chores &= ~WEFT__CHORE_TRIM;
    if (weft__stacks_trim()) uv_timer_start(timer, trim, 1, 0);
}

/* The chore stays set while the system refuses, so that nobody asks again meanwhile. */
static void add_worker(uv_timer_t *timer) {
    chores &= ~WEFT__CHORE_ADD_WORKER;
    if (!weft__cores_lack_worker()) return;
    int error = weft__workers_add();
    if (!error) return;
    weft__log(WEFT__LOG_INFO, "cannot add a worker to %d: %s", weft__workers_count(),
              strerror(error));
    chores |= WEFT__CHORE_ADD_WORKER;
    uv_timer_start(timer, add_worker, RETRY_WORKER_MS, 0);
}

static bool is_due(weft__chore chore, uv_timer_t *timer) {
    return (chores & chore) && !uv_is_active((uv_handle_t *)timer);
}

static void on_doorbell(uv_async_t *unused) {
    (void)unused;
    if (chores & WEFT__CHORE_END) uv_stop(&loop);
    if (atomic_fetch_and(&chores, ~WEFT__CHORE_CANCEL) & WEFT__CHORE_CANCEL) weft__cancel_deliver();
    if (is_due(WEFT__CHORE_ADD_WORKER, &worker_timer)) add_worker(&worker_timer);
    if (is_due(WEFT__CHORE_TRIM, &trim_timer)) uv_timer_start(&trim_timer, trim, TRIM_AFTER_MS, 0);
}

static void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "weft service");
    uv_run(&loop, UV_RUN_DEFAULT);
    return unused;
}

/* The host's signals are not for this thread. */
static int start_thread(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&handle, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return uv_translate_sys_error(error);
}

int weft__service_start(void) {
    chores &= ~WEFT__CHORE_END;
    int error = uv_loop_init(&loop);
    if (!error) {
        uv_timer_init(&loop, &trim_timer);
        uv_timer_init(&loop, &worker_timer);
        error = uv_async_init(&loop, &doorbell, on_doorbell);
        if (!error) error = weft__timers_open(&loop);
        if (!error) error = weft__monitor_open(&loop);
        if (!error) error = start_thread();
        if (error) weft__service_close();
    }
    if (error) return weft_fail(WEFT_ENOMEM, "cannot start the event loop: %s", uv_strerror(error));
    answers = true;
    uv_async_send(&doorbell); /* for what was asked before */
    return 0;
}

static void await_end(void *unused) {
    (void)unused;
    pthread_join(handle, NULL);
}

void weft__service_end(void) {
    weft__service_ask(WEFT__CHORE_END);
    weft__run_safe(await_end, NULL);
    answers = false;
    while (ringing > 0) weft__futex_yield();
}

static void close_handle(uv_handle_t *open, void *unused) {
    (void)unused;
    uv_close(open, NULL);
}

void weft__service_close(void) {
    uv_walk(&loop, close_handle, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    weft__timers_close();
    weft__monitor_close();
}
