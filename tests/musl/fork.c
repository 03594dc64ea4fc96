/* musl holds its list of atfork handlers throughout a fork(), and libuv adds to that list as it
 * starts. */
#include "tests/support.h"
#include <pthread.h>
#include <sched.h>
#include <weft/uv.h>

static atomic_bool is_forking;

static int finish_at_once(struct uv_loop_s *loop, weft_uv_call *call, void *unused) {
    (void)loop, (void)unused;
    weft_uv_finish(call, 0);
    return 0;
}

static void *request_during_fork(void *unused) {
    while (!is_forking) sched_yield();
    return as_pointer(weft_uv_run(finish_at_once, NULL, unused));
}

/* Runs before Weft's handler. The request cannot end until the fork() has, so this only
 * gives it time to get as far as it can. */
static void await_request(void) {
    is_forking = true;
    usleep(200000);
}

static int libuv_starts_during_a_fork(void) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, request_during_fork, NULL) == 0);
    pthread_atfork(await_request, NULL, NULL);
    pid_t child = fork();
    if (child == 0) {
        int error = weft_uv_run(finish_at_once, NULL, NULL);
        _exit(error && !strstr(weft_last_error(), "forked while libuv was starting"));
    }
    int status;
    void *error;
    require(waitpid(child, &status, 0) == child && status == 0);
    require(pthread_join(thread, &error) == 0 && !error);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {test_apart(libuv_starts_during_a_fork)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
