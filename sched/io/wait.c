/* Counting the calls that wait for input or output. */
#include "sched/io/wait.h"
#include "sched/run/call.h"
#include <weft/error.h>

static _Atomic unsigned waiting;

static int busy(void) {
    if (waiting == 0) return 0;
    return weft_fail(WEFT_EBUSY, "cannot shut down: a wait for input or output has not finished");
}

static weft__subsystem part = {"io", .busy = busy};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&part); }

/* Once this part runs no shutdown succeeds, so the parts that the caller goes on to start stay. */
weft_task *weft__io_enter(int *error) {
    weft_task *self = weft__enter(error);
    if (!self) return NULL;
    waiting++;
    *error = weft__subsystem_start(&part);
    if (!*error) return self;
    weft__io_leave(self);
    return NULL;
}

void weft__io_leave(weft_task *self) {
    waiting--;
    weft__leave(self);
}

static void forget_waiters(void) { waiting = 0; }

WEFT__ATFORK(.child = forget_waiters)
