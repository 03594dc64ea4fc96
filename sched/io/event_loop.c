/* weft_uv_run: the host's libuv requests, and the event loop that runs them.
 *
 * libuv is not thread-safe, so one thread of Weft's owns the loop. It starts at the first request.
 * A request's record, a weft_uv_call, lives on the stack of the task that waits for it. The record
 * passes through the `pending` queue to the loop's thread up to three times:
 *
 *   to start    queued by the task; the loop's thread calls `start`
 *   to cancel   queued by the task when it gives up; the loop's thread calls `cancel`
 *   to end      queued by weft_uv_finish; the loop's thread releases the task
 *
 * Ending is a separate step because libuv may touch a request after its callback has returned. For
 * the same reason, a task that gives up still waits for the end. */
#include "atomics/platform.h"
#include "base/os/race.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/crash.h"
#include "sched/io/descriptor.h"
#include "sched/io/uv_loader.h"
#include "sched/io/uv_system.h"
#include "sched/run/call.h"
#include "sched/run/suspend.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <uv.h>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/uv.h>

struct weft_uv_call {
    weft__waiter waiter; /* claimed when the call leaves `pending` for the last time */
    bool is_pending;     /* under pending_lock: it is in `pending`, or has left it for good */
    atomic_bool gave_up; /* the task was canceled, or its deadline passed */
    void *arg;
    const void *race_key; /* orders the call, the callbacks and the return */

    /* Only the loop's thread uses these, until it releases the waiter. */
    weft_uv_start *start;      /* NULL once it has run */
    void (*cancel)(void *arg); /* NULL once it has run */
    bool finished;
    int status;
};

static weft__spin pending_lock;
static weft__list pending; /* calls that the loop's thread has yet to look at */

static uv_loop_t loop;
static uv_async_t wake_up;
static weft__os_thread loop_thread;
static bool is_open; /* under the subsystems' lock */
static atomic_bool is_ending;
WEFT__THREAD_LOCAL(bool, is_loop_thread, false)

static bool has_its_descriptors(void) { return weft__descriptor_is_marked(uv_backend_fd(&loop)); }

/* Makes the loop's thread call on_wake_up soon. If the host has closed libuv's descriptors, libuv
 * would write to whatever file has reused the number, so this crashes instead. */
static void wake_loop(void) {
    WEFT__DEFER_PTHREAD_CANCEL;
    WEFT__RACE_HIDE;
    if (!has_its_descriptors())
        weft__crash("the program has closed the descriptors that libuv opened for weft_uv_run");
    uv_async_send(&wake_up);
}

/* ---- The queue of calls. ---- */

static void enqueue(weft_uv_call *call) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &pending_lock);
    if (!call->is_pending && !weft__waiter_is_claimed(&call->waiter))
        weft__list_append(&pending, &call->waiter.link);
    call->is_pending = true;
    weft__critical_unlock(thread, &pending_lock);
    weft__chaos();
    wake_loop();
}

void weft_uv_finish(weft_uv_call *call, int status) {
    if (!call || call->finished) return;
    call->finished = true;
    call->status = status;
    enqueue(call);
}

static void start_or_cancel(weft_uv_call *call) {
    if (call->start) {
        weft__race_acquire(call->race_key);
        int status = call->start(&loop, call, call->arg);
        call->start = NULL;
        if (status < 0) weft_uv_finish(call, status);
    }
    if (call->gave_up && call->cancel && !call->finished) {
        call->cancel(call->arg);
        call->cancel = NULL;
    }
}

/* Serves at most one batch, so that the loop's other events are not starved. */
static void serve_pending(void) {
    enum { BATCH = 64 };
    weft__check(*is_loop_thread());
    for (int count = 0; count < BATCH; count++) {
        weft__list ended = {0};
        weft__spin_lock(&pending_lock);
        weft_uv_call *call = (weft_uv_call *)pending.first;
        weft__check(!call || (call->is_pending && !weft__waiter_is_claimed(&call->waiter)));
        if (call && call->finished) {
            weft__waiter_claim(&call->waiter, &pending, &ended);
        } else if (call) {
            weft__list_take(&pending);
            call->is_pending = false;
        }
        weft__spin_unlock(&pending_lock);
        if (!call) return;
        if (ended.first) {
            weft__race_release(call->race_key);
            weft__waiters_release(&ended);
        } else {
            start_or_cancel(call);
        }
    }
    wake_loop();
}

/* ---- The loop and its thread. ---- */

static void on_wake_up(uv_async_t *unused) {
    (void)unused;
    if (is_ending) uv_stop(&loop);
    serve_pending();
}

static void run_loop(void *unused) {
    (void)unused;
    weft__topology_unbind();
    *is_loop_thread() = true;
    weft__race_ignore_end(); /* this thread runs the host's callbacks */
    uv_run(&loop, UV_RUN_DEFAULT);
    weft__race_ignore_begin();
}

static void close_handle(uv_handle_t *open, void *unused) {
    (void)unused;
    if (!uv_is_closing(open)) uv_close(open, NULL);
}

static void close_loop(void) {
    uv_walk(&loop, close_handle, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    weft__uv_loop_will_close(&loop);
    uv_loop_close(&loop);
}

/* At exit, libuv closes a pipe that its first loop has opened, and ThreadSanitizer does not see
 * that. It would report the numbers' next user as racing with this thread. */
static int init_loop(uv_loop_t *fresh) {
    if (weft__has_tsan()) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    int error = uv_loop_init(fresh);
    if (weft__has_tsan()) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    return error;
}

static int open_loop(void) {
    int error = init_loop(&loop);
    if (error) return error;
    weft__descriptor_mark(uv_backend_fd(&loop));
    error = uv_async_init(&loop, &wake_up, on_wake_up);
    if (!error && weft__os_thread_start(&loop_thread, run_loop, NULL,
                                        (weft__os_thread_options){"weft libuv"}) != 0)
        error = UV_EAGAIN;
    if (error) close_loop();
    return error;
}

/* ---- The subsystem. ---- */

/* The static library links libuv. In the shared one, uv_loader.c replaces this. */
__attribute__((weak)) const char *weft__uv_load(void) { return NULL; }

static int fail_to_start(int status) {
    char why[128];
    return weft_fail(WEFT_ENOMEM, "cannot start the event loop: %s",
                     uv_strerror_r(status, why, sizeof why));
}

static _Atomic unsigned initializing; /* threads in initialize_libuv */
static bool is_unusable;              /* a fork() has interrupted one of them */

/* The first loop of a process initializes libuv, which calls pthread_atfork under a pthread_once.
 * On musl, and on glibc before 2.36, that call waits for any fork() under way. Since fork() waits
 * for the subsystem lock, a loop is made and closed before that lock is taken. */
static int initialize_libuv(void) {
    uv_loop_t scratch;
    initializing++;
    int status = init_loop(&scratch);
    initializing--;
    if (status) return status;
    weft__uv_loop_will_close(&scratch);
    return uv_loop_close(&scratch);
}

/* It takes no lock, since the loader may be running a constructor that calls weft_uv_run too. */
static int load_libuv(void) {
    static atomic_bool is_loaded;
    if (is_loaded) return 0;
    WEFT__DEFER_PTHREAD_CANCEL;
    if (is_unusable)
        return weft_fail(WEFT_ENOTSUP, "this process was forked while libuv was starting, and so "
                                       "cannot use it: call weft_uv_run once before forking");
    const char *missing = weft__uv_load();
    if (missing) return weft_fail(WEFT_ENOTSUP, "cannot load libuv: %s", missing);
    int status = weft__descriptors_with_room(initialize_libuv);
    if (status) return fail_to_start(status);
    is_loaded = true;
    return 0;
}

static int start_loop(void) {
    is_ending = false;
    /* libuv aborts if it runs out of descriptors as it starts, or if it is given 0, 1 or 2. */
    int status = weft__descriptors_with_room(open_loop);
    is_open = !status;
    return status ? fail_to_start(status) : 0;
}

static void join_loop_thread(void *unused) {
    (void)unused;
    weft__os_thread_join(loop_thread);
}

static void stop_loop(void) {
    is_ending = true;
    wake_loop();
    weft__run_safe(join_loop_thread, NULL);
    close_loop();
    is_open = false;
}

/* Calls of weft_uv_run that have not returned. A plain thread's call is not a task, so the
 * scheduler would not refuse a shutdown for it. */
static _Atomic unsigned waiting;

static int busy(void) {
    if (waiting == 0) return 0;
    return weft_fail(WEFT_EBUSY, "cannot shut down: a wait for input or output has not finished");
}

static weft__subsystem subsystem = {"event loop", .start = start_loop, .busy = busy,
                                    .stop = stop_loop};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&subsystem); }

/* ---- For the task that waits. ---- */

/* A call on the loop's own thread would wait for itself. This is out of line because it reads a
 * thread-local, and its caller may have changed threads. */
__attribute__((noinline)) static int check_caller(void) {
    if (!*is_loop_thread()) return 0;
    return weft_fail(WEFT_EBUSY, "a callback on Weft's loop cannot wait for that loop");
}

static int run_call(weft_task *self, weft_uv_call *call, uint64_t deadline) {
    static const char WHAT[] = "libuv request";
    if (weft_canceled()) return weft__wait_failed(WEFT_ECANCELED, WHAT);
    if (weft__finds_races()) call->race_key = weft__race_release_new();
    enqueue(call);
    int error = 0;
    while (!error && !call->waiter.released) error = weft__suspend(self, WHAT, call->arg, deadline);
    if (error) {
        call->gave_up = true;
        enqueue(call);
        while (!call->waiter.released) weft__suspend_uninterruptibly(self, WHAT, call->arg);
    }
    weft__check(call->finished && !call->start);
    weft__race_acquire(call->race_key);
    if (call->status >= 0) return 0;
    if (error) return weft__wait_failed(error, WHAT);
    char why[128];
    return weft_fail(WEFT_ERRNO(weft__errno_of_libuv(call->status)), "a libuv request failed: %s",
                     uv_strerror_r(call->status, why, sizeof why));
}

int weft_uv_run_until(weft_uv_start *start, void (*cancel)(void *arg), void *arg,
                      uint64_t deadline) {
    if (!start) return weft_fail(WEFT_EINVAL, "a libuv request needs a function that starts it");
    int error = check_caller();
    if (!error) error = load_libuv();
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return error;
    weft_uv_call call = {{.task = self}, .arg = arg, .start = start, .cancel = cancel};
    waiting++; /* before the start, so that a shutdown cannot miss this call */
    error = weft__subsystem_start(&subsystem);
    if (!error) error = run_call(self, &call, deadline);
    waiting--;
    weft__leave(self);
    return error;
}

int weft_uv_run(weft_uv_start *start, void (*cancel)(void *arg), void *arg) {
    return weft_uv_run_until(start, cancel, arg, WEFT_FOREVER);
}

/* In the child of a fork(), the loop may be half changed and its epoll set is shared with the
 * parent, so no libuv call can close it. The child closes only the set. libuv's other descriptors
 * stay open until an exec. */
static void reset_in_child(void) {
    if (is_open && has_its_descriptors()) weft__descriptor_close(uv_backend_fd(&loop));
    is_open = false;
    is_unusable |= initializing > 0 && !WEFT__PTHREAD_ONCE_SURVIVES_FORK;
    initializing = waiting = 0;
    pending = (weft__list){0};
    weft__spin_unlock(&pending_lock);
}

WEFT__ATFORK(.child = reset_in_child)
