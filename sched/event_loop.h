/* libuv's loop and the thread that runs it. They start at the first wait for a descriptor or for a
 * libuv request, so a program that has no such waits has none of the loop's descriptors. */
#pragma once
#include <uv.h>
#include <weft/task.h>

/* weft__enter and weft__leave for a call that waits for the loop. Entering starts the loop, or
 * gives WEFT_ENOMEM. A shutdown is refused meanwhile, even if the caller is a plain thread. */
weft_task *weft__event_loop_enter(int *error);
void weft__event_loop_leave(weft_task *self);

/* For such a call, or the loop's own thread: has the loop call weft__requests_serve soon. */
void weft__event_loop_wake(void);

/* Ends the process with a report if the host has closed the loop's descriptors. */
void weft__event_loop_verify(void);

/* request.c, on the loop's thread: starts, cancels and ends the host's requests that are due. */
void weft__requests_serve(uv_loop_t *loop);
