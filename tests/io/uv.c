/* libuv requests on Weft's loop, and Weft beside a host's own loop. */
#include "tests/support.h"
#include <uv.h>
#include <weft/uv.h>

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *found) {
    (void)found;
    weft_uv_finish(request->data, status);
}

static int start_lookup(uv_loop_t *loop, weft_uv_call *call, void *arg) {
    uv_getaddrinfo_t *request = arg;
    request->data = call;
    return uv_getaddrinfo(loop, request, on_resolved, "localhost", NULL,
                          &(struct addrinfo){.ai_family = AF_INET});
}

static int look_up(void *unused) {
    (void)unused;
    uv_getaddrinfo_t request;
    int error = weft_uv_run(start_lookup, NULL, &request);
    if (error) return error;
    uint32_t address = ((struct sockaddr_in *)request.addrinfo->ai_addr)->sin_addr.s_addr;
    uv_freeaddrinfo(request.addrinfo);
    return address == htonl(INADDR_LOOPBACK) ? 0 : weft_fail(WEFT_EINVAL, "a wrong address");
}

static void run_many(int (*fn)(void *), int count) {
    weft_group *group;
    assert_ok(weft_group_new(&group));
    for (intptr_t index = 0; index < count; index++)
        assert_ok(weft_group_spawn(group, fn, as_pointer(index)));
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
}

static void threads_and_tasks_look_up_localhost(void **state) {
    (void)state;
    assert_ok(look_up(NULL));
    run_many(look_up, 10);
}

typedef struct nap {
    uv_timer_t timer;
    uint64_t milliseconds;
    weft_uv_call *call;
    int status;
} nap;

static void on_closed(uv_handle_t *timer) {
    weft_uv_finish(((nap *)timer)->call, ((nap *)timer)->status);
}

static void on_time(uv_timer_t *timer) { uv_close((uv_handle_t *)timer, on_closed); }

static int start_nap(uv_loop_t *loop, weft_uv_call *call, void *arg) {
    nap *asked = arg;
    asked->call = call;
    uv_timer_init(loop, &asked->timer);
    return uv_timer_start(&asked->timer, on_time, asked->milliseconds, 0);
}

static void cut_nap(void *arg) {
    if (uv_is_closing(arg)) return;
    ((nap *)arg)->status = UV_ECANCELED;
    uv_close(arg, on_closed);
}

static int race_the_deadline(void *index) {
    nap own = {.milliseconds = (uintptr_t)index % 3};
    int error = weft_uv_run_until(start_nap, cut_nap, &own, weft_now() + (uintptr_t)index * 5000);
    return error == (own.status ? WEFT_ETIMEDOUT : 0) ? 0 : weft_fail(WEFT_EINVAL, "%d", error);
}

static void *nap_for_long(void *unused) {
    (void)unused;
    return as_pointer(weft_uv_run(start_nap, cut_nap, &(nap){.milliseconds = 1000000}));
}

static void a_request_is_canceled_or_else_waited_for(void **state) {
    (void)state;
    assert_ok(weft_uv_run_until(start_nap, NULL, &(nap){.milliseconds = 2}, 0));
    assert_fails(weft_uv_run_until(start_nap, cut_nap, &(nap){.milliseconds = 1000000}, 0),
                 WEFT_ETIMEDOUT, "libuv request");
    weft_task *task;
    void *error;
    assert_ok(weft_spawn(&task, nap_for_long, NULL));
    assert_int_equal(weft_wait_until(task, NULL, weft_now() + 2 * MILLISECOND), WEFT_ETIMEDOUT);
    weft_cancel(task);
    assert_ok(weft_wait(task, &error));
    assert_int_equal((intptr_t)error, WEFT_ECANCELED);
    run_many(race_the_deadline, 200);
}

static int start_badly(uv_loop_t *loop, weft_uv_call *call, void *nested) {
    (void)loop, (void)call;
    *(int *)nested = weft_uv_run(start_badly, NULL, nested);
    return UV_ENOENT;
}

static void errors_come_back(void **state) {
    (void)state;
    int nested = 0;
    assert_fails(weft_uv_run(start_badly, NULL, &nested), WEFT_ERRNO(ENOENT), "no such file");
    assert_int_equal(nested, WEFT_EBUSY);
    assert_fails(weft_uv_run(NULL, NULL, NULL), WEFT_EINVAL, "function");
}

static void on_tick(uv_timer_t *timer) { weft_semaphore_release(timer->data, 1); }

static int start_ticking(uv_loop_t *loop, weft_uv_call *call, void *timer) {
    uv_timer_init(loop, timer);
    weft_uv_finish(call, uv_timer_start(timer, on_tick, 1, 1));
    return 0;
}

static void a_handle_stays_open_until_the_shutdown(void **state) {
    (void)state;
    weft_semaphore ticks = {0};
    uv_timer_t timer = {.data = &ticks};
    assert_ok(weft_uv_run(start_ticking, NULL, &timer));
    for (int tick = 0; tick < 3; tick++) assert_ok(weft_semaphore_acquire(&ticks));
    assert_ok(weft_shutdown());
    assert_true(uv_is_closing((uv_handle_t *)&timer));
}

typedef struct host {
    uv_async_t bell;
    weft_task *task;
    void *result;
} host;

static void ring(void *bell) { uv_async_send(bell); }

/* The wait comes first, so that the task has left uv_async_send before the handle is closed. */
static void on_ring(uv_async_t *bell) {
    host *own = (host *)bell;
    weft_wait(own->task, &own->result);
    uv_close((uv_handle_t *)bell, NULL);
}

static void *answer_later(void *answer) { return weft_sleep(MILLISECOND) ? NULL : answer; }

static void the_end_of_a_task_wakes_the_loop_of_the_host(void **state) {
    (void)state;
    uv_loop_t loop;
    host own = {0};
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(uv_async_init(&loop, &own.bell, on_ring), 0);
    weft_task_options options = {sizeof options, .on_end = ring, .on_end_arg = &own.bell};
    assert_ok(weft_spawn_with(&own.task, answer_later, as_pointer(42), &options));
    assert_int_equal(uv_run(&loop, UV_RUN_DEFAULT), 0);
    assert_int_equal(own.result, 42);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_tasks_look_up_localhost),
        cmocka_unit_test(a_request_is_canceled_or_else_waited_for),
        cmocka_unit_test(errors_come_back),
        cmocka_unit_test(a_handle_stays_open_until_the_shutdown),
        cmocka_unit_test(the_end_of_a_task_wakes_the_loop_of_the_host),
    };
    return run_at_each_thread_count(tests);
}
