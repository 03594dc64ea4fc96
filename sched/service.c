/* The service thread and its loop. */
#include "sched/service.h"
#include "base/checked.h"
#include "base/crash.h"
#include "base/log.h"
#include "sched/alarm.h"
#include "sched/call.h"
#include "sched/cancel.h"
#include "sched/core.h"
#include "sched/monitor.h"
#include "sched/poller.h"
#include "sched/request.h"
#include "sched/scheduler.h"
#include "sched/timer.h"
#include "sched/worker.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <weft/error.h>

enum {
    TRIM_AFTER_MS = 1000,
    RETRY_WORKER_MS = 100,
    WARN_AFTER_MS = 10000,
    DISMISS_AFTER_MS = 2000
};

static uv_loop_t loop;
static uv_async_t doorbell;
static uv_timer_t trim_timer, worker_timer, dismiss_timer;
static pthread_t handle;
static _Atomic unsigned chores;

static _Atomic unsigned ringing; /* the doorbell is not closed while any thread is */
static atomic_bool answers;
static _Thread_local bool is_service;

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
    static unsigned refusals; /* in a row */
    chores &= ~WEFT__CHORE_ADD_WORKER;
    int error = weft__cores_lack_worker() ? weft__workers_add() : 0;
    refusals = error ? refusals + 1 : 0;
    if (!error) return;
    if (refusals == WARN_AFTER_MS / RETRY_WORKER_MS)
        weft__log(WEFT__LOG_WARNING,
                  "tasks have waited %d s for a thread: all %d workers are pinned or blocked, and "
                  "max_threads or the system allows no more",
                  WARN_AFTER_MS / 1000, weft__workers_count());
    chores |= WEFT__CHORE_ADD_WORKER;
    uv_timer_start(timer, add_worker, RETRY_WORKER_MS, 0);
}

/* A few at a time, like trimming. */
static void dismiss_workers(uv_timer_t *timer) {
    static int next;
    chores &= ~WEFT__CHORE_DISMISS;
    next = weft__workers_dismiss_some(next);
    if (weft__workers_are_many())
        uv_timer_start(timer, dismiss_workers, next ? 1 : DISMISS_AFTER_MS, 0);
}

static bool is_due(weft__chore chore, uv_timer_t *timer) {
    return (chores & chore) && !uv_is_active((uv_handle_t *)timer);
}

static void on_doorbell(uv_async_t *unused) {
    (void)unused;
    if (chores & WEFT__CHORE_END) uv_stop(&loop);
    if (atomic_fetch_and(&chores, ~WEFT__CHORE_CANCEL) & WEFT__CHORE_CANCEL) weft__cancel_deliver();
    if (atomic_fetch_and(&chores, ~WEFT__CHORE_REQUESTS) & WEFT__CHORE_REQUESTS)
        weft__requests_serve(&loop);
    if (is_due(WEFT__CHORE_ADD_WORKER, &worker_timer)) add_worker(&worker_timer);
    if (is_due(WEFT__CHORE_TRIM, &trim_timer)) uv_timer_start(&trim_timer, trim, TRIM_AFTER_MS, 0);
    if (is_due(WEFT__CHORE_DISMISS, &dismiss_timer))
        uv_timer_start(&dismiss_timer, dismiss_workers, DISMISS_AFTER_MS, 0);
}

static void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "weft service");
    is_service = true;
    uv_run(&loop, UV_RUN_DEFAULT);
    return unused;
}

/* The host's signals are not for this thread. */
static int start_thread(void) {
    sigset_t all, before;
    sigfillset(&all);
    weft__crash_allow_faults(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = weft__chaos_fails() ? EAGAIN : pthread_create(&handle, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return uv_translate_sys_error(error);
}

static int open_loop(void) {
    int error = uv_loop_init(&loop);
    if (error) return error;
    uv_timer_init(&loop, &trim_timer);
    uv_timer_init(&loop, &worker_timer);
    uv_timer_init(&loop, &dismiss_timer);
    error = uv_async_init(&loop, &doorbell, on_doorbell);
    if (!error) error = weft__timers_open(&loop);
    if (!error) error = weft__monitor_open(&loop);
    if (!error) error = weft__poller_open(&loop);
    if (!error) error = start_thread();
    if (error) weft__service_close();
    return error;
}

/* libuv aborts on closing a descriptor of its own that is 0, 1 or 2, so those that the host has
 * closed are filled meanwhile, with ones that refuse reads and writes just the same. It also
 * aborts, or leaks, if uv_loop_init runs out of descriptors, so as many as that takes are tried
 * first. */
__attribute__((noinline)) static int open_loop_with_room(void) {
    enum { STANDARD = 3, FOR_LOOP_INIT = 6 };
    int held[STANDARD + FOR_LOOP_INIT], count = 0, standard = 0, error = 0;
    while (!error && count < standard + FOR_LOOP_INIT) {
        held[count] = open("/", O_PATH | O_CLOEXEC);
        if (held[count] < 0)
            error = uv_translate_sys_error(errno);
        else if (held[count++] < STANDARD && standard < STANDARD)
            standard++;
    }
    while (count > standard) close(held[--count]);
    if (!error) error = open_loop();
    while (count > 0) close(held[--count]);
    return error;
}

int weft__service_start(void) {
    chores &= ~WEFT__CHORE_END;
    int error = open_loop_with_room();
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
    if (!uv_is_closing(open)) uv_close(open, NULL);
}

static void close_descriptors(void) {
    weft__timers_close();
    weft__monitor_close();
    weft__poller_close();
}

void weft__service_close(void) {
    uv_walk(&loop, close_handle, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    close_descriptors();
}

/* ---- Calls that wait for the service. ---- */

static _Atomic unsigned clients;

static int busy(void) {
    if (clients == 0) return 0;
    return weft_fail(WEFT_EBUSY, "cannot shut down: a wait for input or output has not finished");
}

static weft__part clients_part = {"io", .busy = busy};

WEFT__REGISTER static void register_part(void) { weft__part_register(&clients_part); }

/* Once the clients' part runs no shutdown succeeds, so the scheduler stays when it has started. */
__attribute__((noinline)) weft_task *weft__service_enter(int *error) {
    if (is_service) {
        *error = weft_fail(WEFT_EBUSY, "a callback on Weft's loop cannot wait for that loop");
        return NULL;
    }
    weft_task *self = weft__enter(error);
    if (!self) return NULL;
    clients++;
    *error = weft__part_start(&clients_part);
    if (!*error) *error = weft__part_start(&weft__scheduler);
    if (!*error) return self;
    weft__service_leave(self);
    return NULL;
}

void weft__service_leave(weft_task *self) {
    clients--;
    weft__leave(self);
}

/* The loop may be half changed, and its epoll set is the parent's too. So it is left as it is,
 * and only the descriptors that uv_loop_init opened are closed. */
static void abandon_loop(void) {
    if (answers) {
        int opened[] = {uv_backend_fd(&loop), loop.async_io_watcher.fd, loop.signal_pipefd[0],
                        loop.signal_pipefd[1]};
        for (size_t index = 0; index < sizeof opened / sizeof *opened; index++)
            close(opened[index]);
        close_descriptors();
    }
    answers = false;
    chores = ringing = clients = 0;
}

WEFT__AT_FORK(.child = abandon_loop)
