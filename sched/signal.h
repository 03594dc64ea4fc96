/* The signal that stops a thread which does not answer, and the stack that its handler runs on. */
#pragma once
#include "base/setting.h"
#include "sched/thread.h"

extern weft__setting weft__stop_signal; /* 0 when it is off */

void weft__signal_install(void);

/* On the thread itself. Attaching is false when out of memory. */
bool weft__signal_attach(weft__thread *thread);
void weft__signal_detach(weft__thread *thread);

void weft__signal_send(weft__thread *thread);
