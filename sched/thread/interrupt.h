/* Interrupting a running thread at any instruction, to stop it or to read its registers. On Linux
 * the interrupt is the stop signal. */
#pragma once
#include "base/runtime/setting.h"
#include "sched/thread/thread.h"

extern weft__setting weft__stop_signal; /* 0 when interrupts are off */

/* The kernel's frame may take 11 KiB, and a stopped thread marks on this stack. */
enum { WEFT__SIGNAL_STACK = 128 << 10 };

/* Installs the handler, or takes the signal back from a library that has installed its own. The
 * handler that was there gets the signals that Weft did not send. One thread at a time calls it. */
void weft__interrupt_install(void);

/* On the thread itself: lets it be interrupted, or ends that. Attaching is false when out of
 * memory. */
bool weft__interrupt_attach(weft__thread *thread);
void weft__interrupt_detach(weft__thread *thread);

/* On a thread that has changed its signal mask since it attached. */
void weft__interrupt_unblock(void);

/* Has the thread's registers shown to the observer. Then, if a stop of the world is asked of the
 * thread and it is in no critical section, it stops by weft__world_answer. */
void weft__interrupt_send(weft__thread *thread);

/* Before main: sets the one observer. `context` is as in base/os/registers.h. */
void weft__interrupt_observe(void (*fn)(weft__thread *thread, const void *context));
