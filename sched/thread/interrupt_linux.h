/* More of interrupt.h, for the *_linux files only. */
#pragma once
#include "sched/thread/interrupt.h"

/* Whether the handler is installed as Weft left it, so that calls which can restart after an
 * interrupt do so. */
bool weft__interrupt_restarts_calls(void);

/* Before main: sets the one observer. `context` is as in base/os/registers.h. */
void weft__interrupt_observe(void (*fn)(weft__thread *thread, const void *context));
