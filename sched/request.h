/* The host's own libuv requests. */
#pragma once
#include <uv.h>

/* For the service thread: starts, cancels and ends those that are due. */
void weft__requests_serve(uv_loop_t *loop);
