/* Starting the event loop with few descriptors, or without the standard ones. Each case is a new
 * process. */
#include "tests/support.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

enum { LIMIT = 64, ENOUGH = 7 };

/* The case in hand. */
static bool closed[3];
static int spare;

/* It starts the event loop, if it can. */
static bool waits_in_vain(int descriptor) {
    uint64_t deadline = weft_now() + 30 * MILLISECOND;
    return weft_poll_until(descriptor, WEFT_READABLE, NULL, deadline) == WEFT_ETIMEDOUT;
}

static int start_without_standard_descriptors(void) {
    int ends[2];
    require(pipe(ends) == 0);
    for (int number = 0; number < 3; number++)
        if (closed[number]) close(number);
    for (int round = 0; round < 2; round++) {
        require(waits_in_vain(ends[0]));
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
    require(held_count >= all - 2); /* libuv keeps one pipe until the process exits */
    return 0;
}

static void waits_work_with_too_few_descriptors_and_leak_none(void **state) {
    (void)state;
    for (spare = 0; spare <= ENOUGH; spare++) assert_passes_apart(start_with_few);
}

static void *run_out(void *unused) {
    (void)unused;
    int ends[2];
    bool right = pipe(ends) == 0 && take_all() == WEFT_ERRNO(EMFILE) &&
                 strstr(weft_last_error(), "\"/dev/null\": Too many open files") &&
                 waits_in_vain(ends[0]) && weft_print(ends[1], "x") == 0;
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
        cmocka_unit_test(a_task_recovers_from_running_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
