/* Running any libuv request on Weft's loop. <weft.h> leaves this out. The host includes <uv.h> and
 * links the same libuv as Weft.
 *
 * start, cancel and libuv's callbacks run on the one thread that runs the loop, so they must be
 * short and never block. Of Weft they may call only weft_uv_finish, weft_unpark,
 * weft_semaphore_release, weft_cancel, weft_group_cancel and weft_now. They may use the data of
 * objects that a task holds, but not move collected pointers, nor stop or close the loop.
 *
 * Handles may stay open between calls. A shutdown closes those that are left, with no close
 * callback, and waits for requests under way, so their memory must last until it returns. Those
 * requests' callbacks run on the thread that shuts down, and must start nothing new. */
#pragma once
#include <weft/io.h>

struct uv_loop_s;
typedef struct weft_uv_call weft_uv_call;

/* Starts the request. It either returns a libuv error, which ends the call, or returns 0 and
 * arranges for weft_uv_finish to be called once. */
typedef int weft_uv_start(struct uv_loop_s *loop, weft_uv_call *call, void *arg);

/* Runs start on the loop's thread, and waits for weft_uv_finish. A libuv error comes back as
 * WEFT_ERRNO of the errno of that name, which on Linux is -status. On cancellation or at the
 * deadline the loop runs cancel, unless it is NULL, to end the request early. The caller still
 * waits for weft_uv_finish, so the request may live on its stack; if the request then fails, the
 * result is WEFT_ECANCELED or WEFT_ETIMEDOUT. Any thread; may wait. */
WEFT_API int weft_uv_run(weft_uv_start *start, void (*cancel)(void *arg), void *arg);
WEFT_API int weft_uv_run_until(weft_uv_start *start, void (*cancel)(void *arg), void *arg,
                               uint64_t deadline);

/* Ends the call: the waiting task resumes once the current callback has returned. A negative status
 * is a libuv error. If a libuv handle lives on that task's stack, call this from the handle's close
 * callback.
 * Only start, cancel or a callback of libuv's; never waits or collects. */
WEFT_API void weft_uv_finish(weft_uv_call *call, int status);
