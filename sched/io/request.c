/* Running the host's libuv requests. A call lives on its caller's stack, and is posted to the
 * loop's thread to be started, to be canceled, and to be ended. Ending is a step of its own
 * because libuv may touch a request after its callback has returned. */
#include "base/runtime/check.h"
#include "sched/io/event_loop.h"
#include "sched/io/wait.h"
#include "sched/run/suspend.h"
#include "sched/thread/world.h"
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/uv.h>

enum { BATCH = 64 };

struct weft_uv_call {
    weft__waiter waiter; /* claimed once it has been taken for the last time */
    bool is_posted;      /* under the lock */
    atomic_bool gave_up;
    void *arg;

    /* The loop's thread has these until the waiter is released. */
    weft_uv_start *start;      /* NULL once it has run */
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

static int run(weft_task *self, weft_uv_call *call, uint64_t deadline) {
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
    if (!error) error = run(self, &call, deadline);
    weft__io_leave(self);
    return error;
}

int weft_uv_run(weft_uv_start *start, void (*cancel)(void *arg), void *arg) {
    return weft_uv_run_until(start, cancel, arg, WEFT_FOREVER);
}

static void forget_calls(void) {
    posted = (weft__list){0};
    weft__spin_unlock(&lock);
}

WEFT__ATFORK(.child = forget_calls)
