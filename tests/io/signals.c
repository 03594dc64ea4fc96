/* Waiting for signals. Each test has a process of its own. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <pthread.h>

static atomic_int handled;

static void handle(int number) { handled = number; }

static weft_signals *watch(int number) {
    weft_signals *made;
    weft_signals_new(&made, &number, 1);
    return made;
}

/* The signal's number, or else the error. */
static int next(weft_signals *signals, uint64_t deadline) {
    int number, error = weft_signals_wait_until(signals, &number, deadline);
    return error ? error : number;
}

static void *await_next(void *signals) { return as_pointer(next(signals, WEFT_FOREVER)); }

static int none_is_lost_between_waits_and_each_watch_gets_all(void) {
    weft_signals *both, *one = watch(SIGUSR1);
    raise(SIGUSR1);
    require(weft_signals_new(&both, (int[]){SIGUSR1, SIGTERM, SIGUSR1}, 3) == 0);
    require(next(both, 0) == WEFT_ETIMEDOUT);
    for (int count = 0; count < 3; count++) raise(SIGUSR1);
    raise(SIGTERM);
    static const int in_turns[] = {SIGUSR1, SIGTERM, SIGUSR1, SIGUSR1, WEFT_ETIMEDOUT};
    for (int index = 0; index < 5; index++) require(next(both, 0) == in_turns[index]);
    weft_signals_free(both);
    raise(SIGUSR1);
    for (int count = 0; count < 5; count++) require(next(one, 0) == SIGUSR1);
    require(next(one, weft_now() + MILLISECOND) == WEFT_ETIMEDOUT);
    weft_signals_free(one);
    return 0;
}

static int each_arrival_ends_one_wait(void) {
    enum { WAITERS = 8 };
    weft_signals *signals = watch(SIGRTMIN + 1);
    weft_task *tasks[WAITERS];
    void *result;
    for (int index = 0; index < WAITERS; index++)
        require(weft_spawn(&tasks[index], await_next, signals) == 0);
    weft_cancel(tasks[0]);
    require(weft_wait(tasks[0], &result) == 0 && result == as_pointer(WEFT_ECANCELED));
    for (int index = 1; index < WAITERS; index++) raise(SIGRTMIN + 1);
    for (int index = 1; index < WAITERS; index++)
        require(weft_wait(tasks[index], &result) == 0 && result == as_pointer(SIGRTMIN + 1));
    require(next(signals, 0) == WEFT_ETIMEDOUT);
    return 0;
}

static int the_earlier_action_comes_back(void) {
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_NODEFER};
    sigaction(SIGUSR1, &action, NULL);
    weft_signals *first = watch(SIGUSR1), *second = watch(SIGUSR1);
    weft_signals_free(first);
    raise(SIGUSR1);
    require(next(second, 0) == SIGUSR1 && !handled);
    weft_signals_free(second);
    raise(SIGUSR1);
    require(handled == SIGUSR1);
    require(sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_flags & SA_NODEFER);

    signal(SIGHUP, SIG_IGN);
    weft_signals_free(watch(SIGHUP));
    require(signal(SIGHUP, SIG_DFL) == SIG_IGN);
    first = watch(SIGHUP);
    signal(SIGHUP, handle);
    weft_signals_free(first);
    require(signal(SIGHUP, SIG_DFL) == handle);
    return 0;
}

/* SIGTERM would end the process if a thread of Weft's took it before or after the watch. */
static int a_blocked_signal_arrives_only_while_it_is_watched(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGTERM);
    for (int round = 0; round < 100; round++) {
        weft_signals *signals = watch(SIGTERM);
        require(next(signals, WEFT_FOREVER) == SIGTERM);
        weft_signals_free(signals);
        kill(getpid(), SIGTERM);
    }
    require(sigpending(&set) == 0 && sigismember(&set, SIGTERM));
    return 0;
}

static int some_signals_are_refused(void) {
    static const struct {
        int number;
        const char *why;
    } cases[] = {{SIGURG, "stop_signal"}, {SIGQUIT, "dump_signal"}, {SIGSEGV, "fault"},
                 {SIGFPE, "fault"},       {SIGKILL, "caught"},      {32, "C library"},
                 {0, "no such"},          {65, "no such"}};
    setenv("WEFT_DUMP_SIGNAL", "SIGQUIT", true);
    signal(SIGINT, handle);
    weft_signals *signals;
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        require(weft_signals_new(&signals, (int[]){SIGINT, cases[index].number}, 2) == WEFT_EINVAL);
        require(!signals && strstr(weft_last_error(), cases[index].why));
    }
    require(signal(SIGINT, SIG_DFL) == handle);
    require(weft_signals_new(&signals, NULL, 0) == WEFT_EINVAL && next(NULL, 0) == WEFT_EINVAL);
    require(watch(SIGUSR1) && weft_configure("dump_signal", "SIGUSR1") == WEFT_EBUSY);
    return 0;
}

static int a_watch_outlasts_a_shutdown_but_a_wait_prevents_one(void) {
    weft_signals *signals = watch(SIGTERM);
    require(weft_shutdown() == 0);
    raise(SIGTERM);
    require(next(signals, 0) == SIGTERM);

    pthread_t thread;
    void *result;
    require(pthread_create(&thread, NULL, await_next, signals) == 0);
    while (weft_shutdown() == 0) weft_sleep(MILLISECOND);
    require(strstr(weft_last_error(), "wait for a signal"));
    kill(getpid(), SIGTERM);
    require(pthread_join(thread, &result) == 0 && result == as_pointer(SIGTERM));
    require(weft_shutdown() == 0);
    weft_signals_free(signals);
    require(signal(SIGTERM, SIG_DFL) == SIG_DFL);
    return 0;
}

/* The signal often comes before the child has run its atfork handlers. ThreadSanitizer delays such
 * a signal, and drops it on finding the default action restored. So there the child also raises it.
 */
static int a_forked_child_can_be_terminated_until_it_waits(void) {
    weft_signals *signals = watch(SIGTERM);
    int status;
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child == 0) {
            if (WEFT__TSAN) raise(SIGTERM);
            for (;;) pause();
        }
        kill(child, SIGTERM);
        require(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGTERM);
    }
    raise(SIGTERM);
    /* ThreadSanitizer allows no new thread in the child of a multithreaded process. */
    require(weft_shutdown() == 0);
    pid_t child = fork();
    if (child == 0) {
        require(next(signals, 0) == WEFT_ETIMEDOUT);
        raise(SIGTERM);
        require(next(signals, 0) == SIGTERM);
        weft_signals_free(signals);
        return signal(SIGTERM, SIG_DFL) != SIG_DFL;
    }
    require(waitpid(child, &status, 0) == child && status == 0);
    require(next(signals, 0) == SIGTERM);
    require(next(signals, 0) == WEFT_ETIMEDOUT);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(none_is_lost_between_waits_and_each_watch_gets_all),
        test_apart(each_arrival_ends_one_wait),
        test_apart(the_earlier_action_comes_back),
        test_apart(a_blocked_signal_arrives_only_while_it_is_watched),
        test_apart(some_signals_are_refused),
        test_apart(a_watch_outlasts_a_shutdown_but_a_wait_prevents_one),
        test_apart(a_forked_child_can_be_terminated_until_it_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
