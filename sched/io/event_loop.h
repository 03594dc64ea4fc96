/* libuv's loop and the thread that runs it. They start at the host's first libuv request. */
#pragma once
#include <uv.h>

/* Inside weft__io_enter: starts the loop, unless it is running. */
int weft__event_loop_start(void);

/* On a thread that has done so, or the loop's own: has the loop call weft__requests_serve soon. */
void weft__event_loop_wake(void);

/* WEFT_EBUSY on the loop's own thread, which would wait for itself. */
int weft__event_loop_check_caller(void);

/* request.c, on the loop's thread: starts, cancels and ends the host's requests that are due. */
void weft__requests_serve(uv_loop_t *loop);
