/* The system's threads on Linux. */
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/crash.h"
#include "base/runtime/subsystem.h"
#include <errno.h>
#include <sys/prctl.h>

static _Atomic long started, ended;

weft__hidden_threads weft__hidden_threads_count(void) {
    return (weft__hidden_threads){started, ended};
}

/* It lies in the creator's frame, until the new thread has taken its copy. */
typedef struct start_call {
    void *(*fn)(void *arg);
    void *arg;
    _Atomic uint32_t is_taken;
} start_call;

static void *run_counted(void *in_creator) {
    start_call *call = in_creator;
    void *(*fn)(void *) = call->fn, *arg = call->arg;
    started++;
    call->is_taken = true;
    weft__futex_wake(&call->is_taken, 1);
    void *result = fn(arg);
    ended++;
    return result;
}

/* A new thread starts with the mask of the one that creates it. */
int weft__hidden_thread_start(pthread_t *handle, void *(*fn)(void *arg), void *arg) {
    start_call call = {fn, arg};
    sigset_t all, before;
    sigfillset(&all);
    weft__crash_allow_faults(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = weft__chaos_fails() ? EAGAIN : pthread_create(handle, NULL, run_counted, &call);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (!error && !call.is_taken) weft__futex_wait(&call.is_taken, false, UINT64_MAX);
    return error;
}

static void forget_threads(void) {
    started = 0;
    ended = 0;
}

WEFT__ATFORK(.child = forget_threads)

weft__thread_traits weft__thread_traits_get(void) {
    weft__thread_traits traits = {.timer_slack = prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L)};
    pthread_sigmask(SIG_SETMASK, NULL, &traits.signal_mask);
    weft__crash_allow_faults(&traits.signal_mask);
    return traits;
}

static void set_timer_slack(long nanoseconds) { prctl(PR_SET_TIMERSLACK, nanoseconds, 0L, 0L, 0L); }

/* A write that failed while these were blocked has given its error. They would now end the process.
 */
static void discard_signals_of_writes(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) > 0) continue;
}

void weft__thread_traits_set(const weft__thread_traits *traits) {
    discard_signals_of_writes();
    set_timer_slack(traits->timer_slack);
    pthread_sigmask(SIG_SETMASK, &traits->signal_mask, NULL);
}

void weft__thread_wake_promptly(void) { set_timer_slack(1); }
