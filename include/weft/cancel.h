/* Cancellation. It interrupts nothing: a canceled task's waits give WEFT_ECANCELED instead of
 * waiting, its loops start no more ranges, and it stays canceled until it says otherwise. It
 * reaches the bodies and jobs that other tasks run for it, and the groups that it waits for. */
#pragma once
#include <weft/task.h>

/* The handle must not have been released. Any thread or signal handler; never waits or collects. */
WEFT_API void weft_cancel(weft_task *task);

/* Whether the calling task is canceled, and is not holding that off. It costs a few loads.
 * Any thread; never waits or collects. */
WEFT_API bool weft_canceled(void);

/* Between these, the calling task and the loops and jobs that it starts act as if not canceled, so
 * that clean-up code can wait. They nest.
 * Any thread; never waits or collects. */
WEFT_API int weft_cancel_hold(void);
WEFT_API void weft_cancel_release(void);

/* Undoes a weft_cancel of the calling task itself, and returns whether there was one.
 * Any thread; never waits or collects. */
WEFT_API bool weft_cancel_clear(void);
