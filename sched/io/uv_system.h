/* What differs between systems in Weft's use of libuv. */
#pragma once
#include <uv.h>

/* The errno for one of libuv's errors. One that has no errno is only negated. */
int weft__errno_of_libuv(int status);

/* Call it just before uv_loop_close. */
void weft__uv_loop_will_close(const uv_loop_t *loop);
