/* Starting with few descriptors, or without the standard ones. Each case is a new process. */
#include "tests/support.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

enum { LIMIT = 64, ENOUGH = 9 };

/* The case in hand. */
static bool closed[3];
static int spare;

static int start_without_standard_descriptors(void) {
    for (int number = 0; number < 3; number++)
        if (closed[number]) close(number);
    for (int round = 0; round < 2; round++) {
        require(weft_init() == 0);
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

static int start_with_few(void) {
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    require(take_all() == WEFT_ERRNO(EMFILE));
    give_back(spare);
    for (int round = 0; round < 2 && spare < ENOUGH; round++)
        require(weft_init() == WEFT_ENOMEM && strstr(weft_last_error(), "too many open files"));
    if (spare < ENOUGH) give_back(ENOUGH - spare);
    require(weft_init() == 0 && weft_shutdown() == 0);
    return 0;
}

static void too_few_descriptors_to_start_is_an_error_that_leaks_none(void **state) {
    (void)state;
    for (spare = 0; spare <= ENOUGH; spare++) assert_passes_apart(start_with_few);
}

static void *run_out(void *unused) {
    (void)unused;
    int ends[2];
    bool right =
        pipe(ends) == 0 && take_all() == WEFT_ERRNO(EMFILE) &&
        strstr(weft_last_error(), "\"/dev/null\": Too many open files") &&
        weft_poll_until(ends[0], WEFT_READABLE, NULL, weft_now() + MILLISECOND) == WEFT_ETIMEDOUT &&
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
        cmocka_unit_test(too_few_descriptors_to_start_is_an_error_that_leaks_none),
        cmocka_unit_test(a_task_recovers_from_running_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
