/* weft__enter and weft__leave for a call that waits for the poller or for libuv's loop. A shutdown
 * is refused meanwhile, even if the caller is a plain thread. */
#pragma once
#include <weft/task.h>

weft_task *weft__io_enter(int *error);
void weft__io_leave(weft_task *self);
