/* Reports of what cannot be returned as an error. Each is written whole and with a backtrace, and
 * only the first thread to get here writes one: the others stop for good. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Reports, and aborts. */
_Noreturn void weft__crash(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Calls fn(arg). If an exception or the end of the thread tries to unwind past the call, the
 * process ends with a report that names `what`, a literal such as "a loop body". */
void weft__call_no_throw(void (*fn)(void *arg), void *arg, const char *what);

/* What the crashing thread was running. */
typedef struct weft__culprit {
    char text[160];
    const char *stack_user; /* what runs on its stack: a literal such as "a coroutine" */
    uintptr_t spawned_at;   /* the code that spawned its task, or 0 */
} weft__culprit;

/* Has faults reported too. Call it once. `claim` is as in base/os/fault.h. `identify` describes the
 * calling thread, or is false for one that Weft does not know, whose faults get no report. */
void weft__crash_watch_faults(void (*claim)(const char *address, const char *stack_pointer),
                              bool (*identify)(weft__culprit *culprit));
