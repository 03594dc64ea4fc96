/* Crash reports, for errors that cannot be returned: a message and a backtrace on standard error.
 * Only the first thread to crash writes a report. Any other sleeps until the process ends. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <weft/api.h>

/* Reports, and aborts. */
_Noreturn void weft__crash(const char *format, ...) WEFT_PRINTF(1, 2);

/* If set, it is called after a report, perhaps in a signal handler. */
extern void (*_Atomic weft__before_crash)(void);

/* Calls fn(arg). If a C++ exception or pthread_exit tries to unwind past the call, the process ends
 * with a report that names `what`, a literal such as "a loop body". */
void weft__call_no_throw(void (*fn)(void *arg), void *arg, const char *what);

/* What the crashing thread was running. */
typedef struct weft__culprit {
    char text[160];         /* names the task or the thread */
    const char *stack_user; /* what runs on its stack: a literal such as "a coroutine" */
    uintptr_t spawned_at;   /* the code that spawned its task, or 0 */
} weft__culprit;

/* Turns on reports of hardware faults. Call it once. `claim` is as in base/os/fault.h. `identify`
 * describes the calling thread. It returns false for a thread that Weft does not know, whose faults
 * get no report. */
void weft__crash_watch_faults(void (*claim)(const char *address, const char *stack_pointer),
                              bool (*identify)(weft__culprit *culprit));

typedef enum weft__escape {
    WEFT__BY_EXCEPTION,
    WEFT__BY_THREAD_EXIT,
    WEFT__BY_LONGJMP
} weft__escape;

/* For weft__no_throw_personality, the routine that an unwinder calls when it reaches the frame of
 * weft__call_no_throw or the outermost frame of a pooled stack. `what` is NULL for the latter.
 * After it returns, the process must end. */
void weft__crash_report_escape(const char *what, weft__escape how);
