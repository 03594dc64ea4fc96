/* The system's threads: starting one for the runtime's own use, and keeping pthread_cancel out of
 * the runtime's code. */
#pragma once
#include <pthread.h>
#include <signal.h>

/* Starts a thread that blocks every signal but those of faults, so that the kernel never picks it
 * for a signal that is meant for the host. Returns an errno. */
int weft__hidden_thread_start(pthread_t *handle, void *(*fn)(void *arg), void *arg);

/* How many of those have begun to run their function, and how many have returned from it. */
typedef struct weft__hidden_threads {
    long started, ended;
} weft__hidden_threads;

weft__hidden_threads weft__hidden_threads_count(void);

/* What a thread passes on to the threads and processes that it starts, and what a hidden thread
 * therefore has to take over from the host before it runs the host's tasks. */
typedef struct weft__thread_traits {
    sigset_t signal_mask;
    int timer_slack;
} weft__thread_traits;

/* Of the calling thread. The mask that is read never blocks the signals of faults. */
weft__thread_traits weft__thread_traits_get(void);
void weft__thread_traits_set(const weft__thread_traits *traits);

/* Has the calling thread's timed waits end on time, instead of up to 50 microseconds late. */
void weft__thread_wake_promptly(void);

/* A thread that pthread_cancel ended inside the runtime would leave its locks held. So code that
 * makes a system call where cancellation acts, such as read or close, puts any request off. */
static inline int weft__pthread_cancel_defer(void) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void weft__pthread_cancel_restore(const int *state) {
    pthread_setcancelstate(*state, NULL);
}

/* Does both for the rest of the enclosing block, in which the task must not change thread. */
#define WEFT__DEFER_PTHREAD_CANCEL                                                                 \
    __attribute__((cleanup(weft__pthread_cancel_restore), unused)) const int cancel_state =        \
        weft__pthread_cancel_defer()
