/* What Linux's platform files share about signals. */
#pragma once
#include <signal.h>

/* Takes the signals of faults out of a mask. A blocked one ends the process past every handler. */
void weft__signals_allow_faults(sigset_t *mask);

/* A failed write sends its thread SIGPIPE or SIGXFSZ, which end the process by default. The first
 * blocks both and returns the mask from before. The second drops those that are pending. */
sigset_t weft__signals_block_of_writes(void);
void weft__signals_discard_of_writes(void);

/* On the calling thread. */
void weft__signal_unblock(int number);

/* Calls the handler of an action that Weft has displaced, if it has one. */
void weft__signal_call(const struct sigaction *action, int number, siginfo_t *info, void *context);
