/* libuv's loop and the thread that runs it. They start at the host's first libuv request. */
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/crash.h"
#include "sched/io/descriptor.h"
#include "sched/io/wait.h"
#include "sched/run/call.h"
#include "sched/run/suspend.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <uv.h>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/uv.h>

/* Inside weft__io_enter: starts the loop, unless it is running. */
int weft__event_loop_start(void);

/* On a thread that has done so, or the loop's own: has the loop call weft__requests_serve soon. */
void weft__event_loop_wake(void);

/* WEFT_EBUSY on the loop's own thread, which would wait for itself. */
int weft__event_loop_check_caller(void);

/* request.c, on the loop's thread: starts, cancels and ends the host's requests that are due. */
void weft__requests_serve(uv_loop_t *loop);

/* Opening, running and closing the event loop. */

static uv_loop_t loop;
static uv_async_t wake_up;
static weft__os_thread handle;
static bool is_open; /* under the life cycle's lock */
static atomic_bool is_ending;
static _Thread_local bool is_loop_thread;

static bool has_its_descriptors(void) { return weft__descriptor_is_marked(uv_backend_fd(&loop)); }

/* libuv would write to whatever file has taken the place of its own. */
void weft__event_loop_wake(void) {
    WEFT__DEFER_PTHREAD_CANCEL;
    if (!has_its_descriptors())
        weft__crash("the program has closed the descriptors that libuv opened for weft_uv_run");
    uv_async_send(&wake_up);
}

static void on_wake_up(uv_async_t *unused) {
    (void)unused;
    if (is_ending) uv_stop(&loop);
    weft__requests_serve(&loop);
}

static void run(void *unused) {
    (void)unused;
    weft__topology_unbind();
    is_loop_thread = true;
    uv_run(&loop, UV_RUN_DEFAULT);
}

static void close_handle(uv_handle_t *open, void *unused) {
    (void)unused;
    if (!uv_is_closing(open)) uv_close(open, NULL);
}

static void close_loop(void) {
    uv_walk(&loop, close_handle, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

static int open_loop(void) {
    int error = uv_loop_init(&loop);
    if (error) return error;
    weft__descriptor_mark(uv_backend_fd(&loop));
    error = uv_async_init(&loop, &wake_up, on_wake_up);
    if (!error)
        error = uv_translate_sys_error(
            weft__os_thread_start(&handle, run, NULL, (weft__os_thread_options){"weft libuv"}));
    if (error) close_loop();
    return error;
}

/* ---- The life cycle. ---- */

static int start(void) {
    is_ending = false;
    /* libuv aborts if it runs out of descriptors as it starts, or if one of its own is 0, 1 or 2.
     */
    int error = weft__descriptors_with_room(open_loop);
    is_open = !error;
    return error ? weft_fail(WEFT_ENOMEM, "cannot start the event loop: %s", uv_strerror(error))
                 : 0;
}

static void await_end(void *unused) {
    (void)unused;
    weft__os_thread_join(handle);
}

static void stop(void) {
    is_ending = true;
    weft__event_loop_wake();
    weft__run_safe(await_end, NULL);
    close_loop();
    is_open = false;
}

static weft__subsystem part = {"event loop", .start = start, .stop = stop};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&part); }

int weft__event_loop_start(void) { return weft__subsystem_start(&part); }

__attribute__((noinline)) int weft__event_loop_check_caller(void) {
    if (!is_loop_thread) return 0;
    return weft_fail(WEFT_EBUSY, "a callback on Weft's loop cannot wait for that loop");
}

/* The loop may be half changed, and its epoll set is the parent's too, so no call of libuv's can
 * close it. The child lets go of the set. libuv's other descriptors stay open until an exec. */
static void abandon_loop(void) {
    if (is_open && has_its_descriptors()) weft__descriptor_close(uv_backend_fd(&loop));
    is_open = false;
}

/* Running the host's libuv requests. A call lives on its caller's stack, and is posted to the
 * loop's thread to be started, to be canceled, and to be ended. Ending is a step of its own
 * because libuv may touch a request after its callback has returned. */

enum { BATCH = 64 };

struct weft_uv_call {
    weft__waiter waiter; /* claimed once it has been taken for the last time */
    bool is_posted;      /* under the lock */
    atomic_bool gave_up;
    void *arg;

    /* The loop's thread has these until the waiter is released. */
    weft_uv_start *start;      /* NULL once it has run_call */
    void (*cancel)(void *arg); /* likewise */
    bool finished;
    int status;
};

static weft__spin lock;
static weft__list posted;

static void post(weft_uv_call *call) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    if (!call->is_posted && !weft__waiter_is_claimed(&call->waiter))
        weft__list_append(&posted, &call->waiter.link);
    call->is_posted = true;
    weft__critical_unlock(thread, &lock);
    weft__chaos();
    weft__event_loop_wake();
}

void weft_uv_finish(weft_uv_call *call, int status) {
    if (!call || call->finished) return;
    call->finished = true;
    call->status = status;
    post(call);
}

static void advance(uv_loop_t *loop, weft_uv_call *call) {
    if (call->start) {
        int status = call->start(loop, call, call->arg);
        call->start = NULL;
        if (status < 0) weft_uv_finish(call, status);
    }
    if (call->gave_up && call->cancel && !call->finished) {
        call->cancel(call->arg);
        call->cancel = NULL;
    }
}

/* One batch at a time, so that the loop's other events are served in between. */
void weft__requests_serve(uv_loop_t *loop) {
    for (int count = 0; count < BATCH; count++) {
        weft__list ended = {0};
        weft__spin_lock(&lock);
        weft_uv_call *call = (weft_uv_call *)posted.first;
        if (call && call->finished) {
            weft__waiter_claim(&call->waiter, &posted, &ended);
        } else if (call) {
            weft__list_take(&posted);
            call->is_posted = false;
        }
        weft__spin_unlock(&lock);
        if (!call) return;
        if (ended.first)
            weft__waiters_release(&ended);
        else
            advance(loop, call);
    }
    weft__event_loop_wake();
}

static int run_call(weft_task *self, weft_uv_call *call, uint64_t deadline) {
    static const char WHAT[] = "libuv request";
    if (weft_canceled()) return weft__wait_failed(WEFT_ECANCELED, WHAT);
    post(call);
    int error = 0;
    while (!error && !call->waiter.released) error = weft__suspend(self, WHAT, call->arg, deadline);
    if (error) {
        call->gave_up = true;
        post(call);
        while (!call->waiter.released) weft__suspend_uninterruptibly(self, WHAT, call->arg);
    }
    if (call->status >= 0) return 0;
    if (error) return weft__wait_failed(error, WHAT);
    char why[128];
    return weft_fail(WEFT_ERRNO(-call->status), "a libuv request failed: %s",
                     uv_strerror_r(call->status, why, sizeof why));
}

int weft_uv_run_until(weft_uv_start *start, void (*cancel)(void *arg), void *arg,
                      uint64_t deadline) {
    if (!start) return weft_fail(WEFT_EINVAL, "a libuv request needs a function that starts it");
    int error = weft__event_loop_check_caller();
    weft_task *self = error ? NULL : weft__io_enter(&error);
    if (!self) return error;
    weft_uv_call call = {{.task = self}, .arg = arg, .start = start, .cancel = cancel};
    error = weft__event_loop_start();
    if (!error) error = run_call(self, &call, deadline);
    weft__io_leave(self);
    return error;
}

int weft_uv_run(weft_uv_start *start, void (*cancel)(void *arg), void *arg) {
    return weft_uv_run_until(start, cancel, arg, WEFT_FOREVER);
}

static void forget_calls(void) {
    abandon_loop();
    posted = (weft__list){0};
    weft__spin_unlock(&lock);
}

WEFT__ATFORK(.child = forget_calls)
