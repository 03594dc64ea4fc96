/* Operating-system threads. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t weft__os_thread; /* an opaque handle */

/* ---- Weft's own threads. ----
 *
 * They start with every signal blocked except those of faults, so the kernel never picks one of
 * them for a signal that is meant for the host. */

typedef struct weft__os_thread_options {
    const char *name;  /* for debuggers: a literal of up to 15 bytes */
    size_t stack_size; /* 0 for the system's default */
    bool is_unawaited; /* nothing waits for it, so it may be started while threads are held up */
} weft__os_thread_options;

/* Whether the caller keeps every thread from beginning and from ending. On Windows it does so in a
 * DllMain and in exit hooks, where it holds the loader's lock. */
bool weft__os_threads_are_held_up(void);

/* Runs fn(arg) on a new thread. Returns 0 or an errno, which is EDEADLK while threads are held up.
 * The thread must later be joined or detached. */
int weft__os_thread_start(weft__os_thread *thread, void (*fn)(void *arg), void *arg,
                          weft__os_thread_options options);
void weft__os_thread_join(weft__os_thread thread);
void weft__os_thread_detach(weft__os_thread thread);

typedef enum weft__host_threads {
    WEFT__HOST_THREADS_REMAIN,
    WEFT__HOST_THREADS_ENDED,   /* only threads from weft__os_thread_start are left */
    WEFT__HOST_THREADS_UNKNOWN, /* the system does not say */
} weft__host_threads;

/* Whether any thread of the host's is still running. It is polled after the main thread has exited,
 * to end a process that only Weft's threads keep alive. When in doubt, give REMAIN. */
weft__host_threads weft__os_host_threads(void);

/* The attributes that a thread passes on to the threads and processes that it starts: on Linux, its
 * signal mask and timer slack. A worker copies them from a thread of the host's before it runs the
 * host's tasks. Both functions act on the calling thread, and may do nothing on a system that has
 * no such attributes. */
typedef struct weft__os_thread_traits {
    uint64_t opaque[17];
} weft__os_thread_traits;

weft__os_thread_traits weft__os_thread_get_traits(void);
void weft__os_thread_set_traits(const weft__os_thread_traits *traits);

/* Makes the calling thread's timed waits as punctual as the system allows. By default Linux ends
 * them up to 50 microseconds late, and lets a busy thread finish its turn first. Threads that the
 * caller starts inherit this, until they call weft__os_thread_set_traits. */
void weft__os_thread_wake_promptly(void);

/* ---- Any thread. ---- */

/* Runs fn on a new thread with a stack of that size, and waits for it to end. The thread has the
 * caller's signal mask. Returns an errno if there can be no such thread. */
int weft__os_call_with_stack(void (*fn)(void *arg), void *arg, size_t stack_size);

int weft__os_thread_id(void); /* the kernel's id, as debuggers show it; never 0 */
bool weft__os_thread_is_main(void);

/* weft__os_cpu_clock gives a handle for the calling thread, which needs no release. With it, any
 * thread can call weft__os_cpu_time for the processor time that the first thread has used. The
 * result is in nanoseconds, or 0 once that thread has ended. */
int weft__os_cpu_clock(void);
uint64_t weft__os_cpu_time(int clock);

typedef enum weft__os_thread_state {
    WEFT__THREAD_RUNNABLE, /* it runs, or waits only for a processor */
    WEFT__THREAD_ASLEEP,   /* it waits in the kernel for anything else */
    WEFT__THREAD_STATE_UNKNOWN,
} weft__os_thread_state;

/* On a thread that does nothing else: lets it call weft__os_thread_state_of without the host
 * noticing, or gives false. On Linux the thread gets an empty descriptor table of its own. */
bool weft__os_thread_prepare_to_inspect(void);

/* The state of a thread of this process, by its id. It takes a few microseconds. */
weft__os_thread_state weft__os_thread_state_of(int id);

/* A thread-exit destructor: fn(value) runs on each thread that has armed the hook, as that thread
 * exits, while its thread-locals still exist. If the host's own destructors arm the hook again, fn
 * runs again. Set fn, and leave `key` zero. */
typedef struct weft__exit_hook {
    void (*fn)(void *value);
    _Atomic unsigned key; /* the system's key plus one, or 0 until first armed */
} weft__exit_hook;

/* Arms the hook for the calling thread, or replaces its value, which must not be NULL. False if the
 * system has no room for another hook, or if it is too late: on Windows, a program's destructors of
 * thread-locals run after a DLL's hooks. */
bool weft__exit_hook_arm(weft__exit_hook *hook, void *value);

/* For when it is too late for a hook: has a new thread call fn with the calling thread's id, once
 * that thread has ended. Only a thread's first call counts. False if there can be no such thread.
 */
bool weft__os_after_thread_exit(void (*fn)(int ended_id));

/* ---- Thread cancellation. ----
 *
 * If pthread_cancel ended a thread inside the runtime, its locks would stay held. So code that
 * reaches a cancellation point, such as read or close, disables cancellation around it. On a system
 * without thread cancellation these do nothing. */

int weft__pthread_cancel_defer(void); /* returns the state to restore */
void weft__pthread_cancel_restore(const int *state);

/* Disables cancellation for the rest of the enclosing block, in which the task must not move to
 * another thread. */
#define WEFT__DEFER_PTHREAD_CANCEL                                                                 \
    __attribute__((cleanup(weft__pthread_cancel_restore), unused)) const int cancel_state =        \
        weft__pthread_cancel_defer()
