/* Starting the poller with few descriptors, or without the standard ones. Each case is a new
 * process. */
#include "tests/support.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <weft/uv.h>

enum { LIMIT = 64, ENOUGH = 2, FOR_LIBUV = 10 };

/* The case in hand. */
static bool closed[3];
static int spare;

/* It starts the poller, if it can. */
static bool waits_in_vain(int descriptor) {
    uint64_t deadline = weft_now() + 30 * MILLISECOND;
    return weft_poll_until(descriptor, WEFT_READABLE, NULL, deadline) == WEFT_ETIMEDOUT;
}

static int refuse(struct uv_loop_s *loop, weft_uv_call *call, void *unused) {
    (void)loop, (void)call, (void)unused;
    return -EPERM;
}

static int start_without_standard_descriptors(void) {
    int ends[2];
    require(pipe(ends) == 0);
    for (int number = 0; number < 3; number++)
        if (closed[number]) close(number);
    for (int round = 0; round < 2; round++) {
        require(waits_in_vain(ends[0]) && weft_uv_run(refuse, NULL, NULL) == WEFT_ERRNO(EPERM));
        for (int number = 0; number < 3; number++)
            require((fcntl(number, F_GETFD) < 0) == closed[number]);
        require(weft_shutdown() == 0);
    }
    exit(0); /* libuv closes more as the process exits */
}

static void the_standard_descriptors_may_be_closed(void **state) {
    (void)state;
    for (int subset = 1; subset < 8; subset++) {
        for (int number = 0; number < 3; number++) closed[number] = subset & (1 << number);
        assert_passes_apart(start_without_standard_descriptors);
    }
}

static int held[LIMIT], held_count;

static int take_all(void) {
    int error;
    while (!(error = weft_open(&held[held_count], "/dev/null", O_RDONLY, 0))) held_count++;
    return error;
}

static void give_back(int count) {
    while (count-- > 0) weft_close(held[--held_count]);
}

static void *print_later(void *descriptor) {
    weft_sleep(MILLISECOND);
    return as_pointer(weft_print((int)(intptr_t)descriptor, "x"));
}

static int start_with_few(void) {
    int ends[2];
    require(pipe(ends) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    require(take_all() == WEFT_ERRNO(EMFILE));
    int all = held_count;
    give_back(spare);
    weft_task *printer;
    require(waits_in_vain(ends[0]) && weft_spawn(&printer, print_later, as_pointer(ends[1])) == 0);
    require(weft_poll(ends[0], WEFT_READABLE, NULL) == 0 && weft_wait(printer, NULL) == 0);
    require(weft_shutdown() == 0 && take_all() == WEFT_ERRNO(EMFILE));
    require(held_count == all);
    return 0;
}

static void waits_work_with_too_few_descriptors_and_leak_none(void **state) {
    (void)state;
    for (spare = 0; spare <= ENOUGH; spare++) assert_passes_apart(start_with_few);
}

static int start_libuv_with_few(void) {
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    require(take_all() == WEFT_ERRNO(EMFILE));
    give_back(spare);
    for (int round = 0; round < 2 && spare < FOR_LIBUV; round++)
        require(weft_uv_run(refuse, NULL, NULL) == WEFT_ENOMEM &&
                strstr(weft_last_error(), "too many open files"));
    if (spare < FOR_LIBUV) give_back(FOR_LIBUV - spare);
    require(weft_uv_run(refuse, NULL, NULL) == WEFT_ERRNO(EPERM) && weft_shutdown() == 0);
    return 0;
}

static void too_few_for_libuv_is_an_error_that_leaks_none(void **state) {
    (void)state;
    for (spare = 0; spare <= FOR_LIBUV; spare++) assert_passes_apart(start_libuv_with_few);
}

static void *await_input(void *descriptor) {
    return as_pointer(weft_poll((int)(intptr_t)descriptor, WEFT_READABLE, NULL));
}

/* With one core, the reader has begun to wait by the time that the closer runs. */
static void *close_and_reuse(void *descriptor) {
    weft_task *reader;
    void *error = NULL;
    if (weft_spawn(&reader, await_input, descriptor) != 0) return NULL;
    weft_yield();
    weft_close((int)(intptr_t)descriptor);
    take_all();
    weft_wait(reader, &error);
    return error;
}

static int close_without_the_poller(void) {
    int ends[2];
    require(pipe(ends) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    require(weft_configure("threads", "1") == 0 && take_all() == WEFT_ERRNO(EMFILE));
    weft_task *task;
    void *error;
    require(weft_spawn(&task, close_and_reuse, as_pointer(ends[0])) == 0);
    require(weft_wait(task, &error) == 0 && (intptr_t)error == WEFT_ECLOSED);
    return 0;
}

static void *run_out(void *unused) {
    (void)unused;
    int ends[2];
    bool right = pipe(ends) == 0 && take_all() == WEFT_ERRNO(EMFILE) &&
                 strstr(weft_last_error(), "\"/dev/null\": ") &&
                 strstr(weft_last_error(), strerror(EMFILE)) && waits_in_vain(ends[0]) &&
                 weft_print(ends[1], "x") == 0;
    give_back(1);
    return as_pointer(right && weft_open(&held[held_count], "/dev/null", O_RDONLY, 0) == 0);
}

static int run_out_in_a_task(void) {
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    weft_task *task;
    void *right;
    require(weft_spawn(&task, run_out, NULL) == 0 && weft_wait(task, &right) == 0 && right);
    require(weft_shutdown() == 0);
    return 0;
}

static void a_task_recovers_from_running_out(void **state) {
    (void)state;
    assert_passes_apart(run_out_in_a_task);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_standard_descriptors_may_be_closed),
        cmocka_unit_test(waits_work_with_too_few_descriptors_and_leak_none),
        cmocka_unit_test(too_few_for_libuv_is_an_error_that_leaks_none),
        test_apart(close_without_the_poller),
        cmocka_unit_test(a_task_recovers_from_running_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
