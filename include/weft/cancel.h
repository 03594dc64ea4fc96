/* Cancellation is cooperative. A canceled task's waits give WEFT_ECANCELED instead of waiting, and
 * its loops start no more ranges, until the task calls weft_cancel_clear. Cancellation also reaches
 * the task's loop bodies and jobs, wherever they run, and the groups that it waits for. */
#pragma once
#include <weft/fork.h>

/* Cancels the task, whose handle must not have been released.
 * Any thread or signal handler; never waits or collects. */
WEFT_API void weft_cancel(weft_task *task);

/* Cancels only the innermost loop: all of its bodies, with their own loops and jobs. The loop's
 * caller is not canceled once the loop has returned.
 * Only a loop's body; never waits or collects. */
WEFT_API void weft_cancel_loop(void);

/* Cancels a job, the jobs that its task has forked since, and that task itself until it has joined
 * them. Older jobs go on. It does nothing once the join has begun to run the job itself.
 * Only the task that forked the job, or the job's function; never waits or collects. */
WEFT_API void weft_cancel_job(weft_job *job);

/* Whether the calling task is canceled and outside weft_cancel_hold. It costs a few loads.
 * Any thread; never waits or collects. */
WEFT_API bool weft_canceled(void);

/* A cancellation shield. Between these calls, the calling task and the loops and jobs that it
 * starts act as if not canceled, so that clean-up code can wait. Those loops and jobs can still be
 * canceled themselves. Shields nest.
 * Any thread; never waits or collects. */
WEFT_API int weft_cancel_hold(void);
WEFT_API void weft_cancel_release(void);

/* Undoes a weft_cancel of the calling task itself, and returns whether there was one.
 * Any thread; never waits or collects. */
WEFT_API bool weft_cancel_clear(void);
