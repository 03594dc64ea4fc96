/* Opening, running and closing the event loop. */
#include "sched/io/event_loop.h"
#include "base/os/thread.h"
#include "base/runtime/crash.h"
#include "sched/io/descriptor.h"
#include "sched/run/call.h"
#include "sched/thread/topology.h"
#include <weft/error.h>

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

WEFT__ATFORK(.child = abandon_loop)
