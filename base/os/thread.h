/* The system's threads. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t weft__os_thread;

/* ---- Weft's own threads. They start out hidden: they block every signal but those of faults, so
 * the kernel never picks one of them for a signal that is meant for the host. ---- */

typedef struct weft__os_thread_options {
    const char *name;  /* for debuggers: a literal of up to 15 bytes */
    size_t stack_size; /* 0 for the system's default */
} weft__os_thread_options;

/* Returns an errno. The thread must later be joined or detached. */
int weft__os_thread_start(weft__os_thread *thread, void (*fn)(void *arg), void *arg,
                          weft__os_thread_options options);
void weft__os_thread_join(weft__os_thread thread);
bool weft__os_thread_try_join(weft__os_thread thread); /* false if it has not ended */
void weft__os_thread_detach(weft__os_thread thread);

typedef enum weft__host_threads {
    WEFT__HOST_THREADS_REMAIN,
    WEFT__HOST_THREADS_ENDED,   /* only threads from weft__os_thread_start are left */
    WEFT__HOST_THREADS_UNKNOWN, /* the system does not say */
} weft__host_threads;

weft__host_threads weft__os_host_threads(void);

/* What a thread passes on to the threads and processes that it starts. A hidden thread takes these
 * over from the host before it runs the host's tasks. */
typedef struct weft__os_thread_traits {
    uint64_t signal_mask[16]; /* it never blocks the signals of faults */
    int timer_slack;
} weft__os_thread_traits;

weft__os_thread_traits weft__os_thread_get_traits(void);
void weft__os_thread_set_traits(const weft__os_thread_traits *traits);

/* Has the calling thread's timed waits end on time, instead of up to 50 microseconds late. */
void weft__os_thread_wake_promptly(void);

/* ---- Any thread. ---- */

/* Runs fn on a new thread with a stack of that size, and waits for it to end. The thread has the
 * caller's signal mask. Returns an errno if there can be no such thread. */
int weft__os_call_with_stack(void (*fn)(void *arg), void *arg, size_t stack_size);

weft__os_thread weft__os_thread_self(void);
int weft__os_thread_id(void); /* the kernel's number, as debuggers show it */
bool weft__os_thread_is_main(void);

/* A handle by which any thread can read how much processor time the caller has used. Reading gives
 * nanoseconds, or 0 once that thread has ended. */
int weft__os_cpu_clock(void);
uint64_t weft__os_cpu_time(int clock);

/* Calls fn the first time only. Other callers wait for it. All zero is not yet called. */
typedef struct weft__os_once {
    int state;
} weft__os_once;

void weft__os_once_run(weft__os_once *once, void (*fn)(void));

/* A function that runs on each thread that has armed it, as that thread exits. Its user sets fn. */
typedef struct weft__exit_hook {
    void (*fn)(void *value);
    _Atomic unsigned key; /* one more than the system's, or 0 until the first arming */
} weft__exit_hook;

/* value is not NULL. False if the system has no room for another hook. */
bool weft__exit_hook_arm(weft__exit_hook *hook, void *value);

/* ---- pthread_cancel. A thread that it ended inside the runtime would leave locks held. So code
 * that makes a system call where cancellation acts, such as read or close, defers any request. ----
 */

int weft__pthread_cancel_defer(void); /* returns the state to restore */
void weft__pthread_cancel_restore(const int *state);

/* Does both for the rest of the enclosing block, in which the task must not change thread. */
#define WEFT__DEFER_PTHREAD_CANCEL                                                                 \
    __attribute__((cleanup(weft__pthread_cancel_restore), unused)) const int cancel_state =        \
        weft__pthread_cancel_defer()
