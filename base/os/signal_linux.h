/* Signal helpers for the *_linux files only. This header is not part of what a port implements. */
#pragma once
#include <signal.h>

/* Removes SIGSEGV, SIGBUS, SIGILL and SIGFPE from a mask. A fault whose signal is blocked ends the
 * process without running any handler. */
void weft__signals_allow_faults(sigset_t *mask);

/* A failed write may send its thread SIGPIPE or SIGXFSZ, which end the process by default. Blocking
 * them returns the previous mask. Discarding drops those of the two that are pending. */
sigset_t weft__signals_block_write_errors(void);
void weft__signals_discard_write_errors(void);

/* Unblocks one signal on the calling thread. */
void weft__signal_unblock(int number);

/* Calls the host's handler, from an action that Weft has replaced. Does nothing for SIG_DFL and
 * SIG_IGN. */
void weft__signal_call(const struct sigaction *action, int number, siginfo_t *info, void *context);
