/* Reports of faults that cannot be returned as errors. */
#pragma once
#include <signal.h>
#include <stdbool.h>

/* Writes one whole report with a backtrace, however many threads get here, and aborts. */
_Noreturn void weft__crash(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Only the report, for a caller that has other code end the process. If the process is still there
 * a few seconds later, SIGALRM ends it. */
void weft__crash_report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* What a thread was running. */
typedef struct weft__culprit {
    char text[160];
    void *spawned_at; /* or NULL */
} weft__culprit;

/* Shows each memory fault's address to claim, which calls weft__crash if the fault is Weft's and
 * otherwise returns. The fault then goes to the handler that was there before. With none it ends
 * the process as usual, after a report if identify knows the thread. Only then does claim get the
 * stack pointer, since a guess from that must not take a fault from the host. Call it once. */
void weft__crash_watch_faults(void (*claim)(const char *address, const char *stack_pointer),
                              bool (*identify)(weft__culprit *culprit));

/* Takes the signals of faults out of a mask. A blocked one ends the process past every handler. */
void weft__crash_allow_faults(sigset_t *mask);
