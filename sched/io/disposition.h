/* Catching the host's signals: the platform's half of signal.c, which makes one call at a time. */
#pragma once
#include <stdint.h>

enum { WEFT__SIGNALS = 64 }; /* signals are numbered from 1 to this */

/* A set of signals is a word. */
static inline uint64_t weft__signal_bit(int number) { return UINT64_C(1) << (number - 1); }

/* Why the system does not let a task wait for the signal, or NULL if it does. */
const char *weft__disposition_refusal(int number);

/* Saves the signal's action, and replaces it with a handler that calls `caught`. Every signal has
 * the same `caught`, which must be async-signal-safe. */
void weft__disposition_catch(int number, void (*caught)(int number));

/* Restores the saved action, unless the host has installed another since. */
void weft__disposition_restore(int number);

/* On a thread of Weft's own: unblocks these signals, and blocks the host's others. */
void weft__disposition_receive_only(uint64_t signals);
