/* Interrupting a running thread at any instruction, to stop it or to read its registers. On Linux
 * the interrupt is the stop signal. On Windows the sender suspends the thread, and answers for it.
 */
#pragma once
#include "base/runtime/setting.h"
#include "sched/thread/thread.h"

extern weft__setting weft__stop_signal; /* 0 when interrupts are off */

/* The kernel's signal frame may take 11 KiB, and a stopped thread helps to mark on this stack. */
enum { WEFT__SIGNAL_STACK = 128 << 10 };

/* Installs the handler, or reinstalls it if a library has replaced it. Signals that Weft did not
 * send are passed on to the replaced handler. Only one thread at a time may call it. */
void weft__interrupt_install(void);

/* On the thread itself: gives it a signal stack and unblocks the signal, or restores the host's
 * signal stack. Attaching is false when out of memory. */
bool weft__interrupt_attach(weft__thread *thread);
void weft__interrupt_detach(weft__thread *thread);

/* Unblocks the signal again, on a thread that has changed its signal mask since it attached. */
void weft__interrupt_unblock(void);

/* Interrupts the thread, whose registers go to sample.frame. Then, if it has been asked to
 * stop and is in no critical section, it stops by weft__world_answer or weft__world_answer_for. */
void weft__interrupt_send(weft__thread *thread);

/* Where threads are stopped by suspending them: resumes those, after the stopper has made them
 * RUNNING again. */
void weft__interrupts_end(void);
