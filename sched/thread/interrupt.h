/* The signal that stops a thread which does not answer, and the stack that its handler runs on. */
#pragma once
#include "base/runtime/setting.h"
#include "sched/thread/thread.h"

extern weft__setting weft__stop_signal; /* 0 when it is off */

/* The kernel's frame may take 11 KiB, and a stopped thread marks on this stack. */
enum { WEFT__SIGNAL_STACK = 128 << 10 };

/* Installs the handler, or takes the signal back from a library that has installed its own. The
 * handler that was there gets the signals that Weft did not send. One thread at a time calls it. */
void weft__interrupt_install(void);

/* On the calling thread. */
void weft__signal_unblock(int number);

/* On the thread itself. Attaching is false when out of memory. */
bool weft__interrupt_attach(weft__thread *thread);
void weft__interrupt_detach(weft__thread *thread);

void weft__interrupt_send(weft__thread *thread);
