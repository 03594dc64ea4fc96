/* C++ exception state. The C++ library keeps the exceptions that are in flight or caught in a
 * thread-local, but they belong to a task or a coroutine. So before a task or coroutine switches
 * out, it moves them into a local variable, and it puts them back when it resumes. A thread has
 * none in between, so a new task or coroutine starts with none.
 *
 * These functions run outside critical sections, on the thread that they are given. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/thread/thread.h"

/* __cxa_eh_globals, from section 2.2.2 of the Itanium C++ ABI's "Exception Handling". */
typedef struct weft__exceptions {
    void *caught;
    unsigned uncaught;
} weft__exceptions;

/* Points at NULL while the process has no C++ library and has loaded no library since it started.
 * Testing this is all that a switch costs in a plain C program. */
extern const void *const *weft__exceptions_possible;

/* The thread's thread-local, or NULL if the process has no C++ library. */
weft__exceptions *weft__exceptions_find(weft__thread *thread);

static inline weft__exceptions *weft__exceptions_of(weft__thread *thread) {
    if (thread->exceptions) return thread->exceptions;
    return weft__relaxed_load_plain(weft__exceptions_possible) ? weft__exceptions_find(thread)
                                                               : NULL;
}

static inline weft__exceptions weft__exceptions_take(weft__thread *thread) {
    weft__exceptions *live = weft__exceptions_of(thread), taken = {0};
    if (live && weft__unlikely(live->caught || live->uncaught)) {
        taken = *live;
        *live = (weft__exceptions){0};
    }
    return taken;
}

static inline void weft__exceptions_put_back(weft__thread *thread, weft__exceptions taken) {
    if (weft__unlikely(taken.caught || taken.uncaught)) *weft__exceptions_of(thread) = taken;
}

/* As a task or a coroutine ends. Exceptions are left over if it left a catch block by longjmp. */
static inline void weft__exceptions_drop(weft__thread *thread) {
    if (thread->exceptions) *thread->exceptions = (weft__exceptions){0};
}
