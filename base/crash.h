/* Reports of faults that cannot be returned as errors. */
#pragma once

/* Writes one whole report with a backtrace, however many threads get here, and aborts. */
_Noreturn void weft__crash(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Shows each memory fault's address to claim, which calls weft__crash if the fault is Weft's and
 * otherwise returns. The fault then goes to the handler that was there before. Call it once. */
void weft__crash_watch_faults(void (*claim)(const char *address));
