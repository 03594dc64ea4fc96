/* Running any libuv request on Weft's loop. <weft.h> leaves this out. The host includes <uv.h> and
 * links the same libuv as Weft.
 *
 * start, cancel and libuv's callbacks run on the one thread that runs the loop, so they must be
 * short and never block. Of Weft they may call only weft_uv_finish, weft_unpark,
 * weft_semaphore_release, weft_cancel, weft_group_cancel and weft_now. They may use the data of
 * objects that a task holds, but not move collected pointers, nor stop or close the loop.
 *
 * Handles may stay open between calls. A shutdown closes those that are left, with no close
 * callback, and waits for requests under way, so their memory must last until it returns. Callbacks
 * that this prompts run on the thread that shuts down, and must start nothing new. */
#pragma once
#include <weft/io.h>

struct uv_loop_s;
typedef struct weft_uv_call weft_uv_call;

/* Returns a libuv error, which ends the call; or 0, and sees that weft_uv_finish is called once. */
typedef int weft_uv_start(struct uv_loop_s *loop, weft_uv_call *call, void *arg);

/* Has the loop run start, and waits for the call to finish. A libuv error comes back as
 * WEFT_ERRNO(-status). On cancellation or at the deadline the loop runs cancel, unless it is NULL,
 * to hurry the request. The wait goes on, so the request may live on the caller's stack; if it then
 * fails, the result is WEFT_ECANCELED or WEFT_ETIMEDOUT.
 * Any thread; may wait. */
WEFT_API int weft_uv_run(weft_uv_start *start, void (*cancel)(void *arg), void *arg);
WEFT_API int weft_uv_run_until(weft_uv_start *start, void (*cancel)(void *arg), void *arg,
                               uint64_t deadline);

/* The waiting task goes on once the function that calls this has returned. A negative status is a
 * libuv error. A handle on that task's stack finishes in its close callback.
 * Only start, cancel or a callback of libuv's; never waits or collects. */
WEFT_API void weft_uv_finish(weft_uv_call *call, int status);
