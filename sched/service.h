/* The service thread. It owns libuv's loop, never runs the host's tasks and is never stopped, so
 * timers fire and blocked threads lose their cores whatever the workers are doing. */
#pragma once
#include <weft/task.h>

typedef enum weft__chore {
    WEFT__CHORE_ADD_WORKER = 1, /* there is work and a free core, but no idle worker */
    WEFT__CHORE_TRIM = 2,       /* the pools hold warm stacks */
    WEFT__CHORE_CANCEL = 4,     /* cancellations wait to be delivered */
    WEFT__CHORE_END = 8,
    WEFT__CHORE_REQUESTS = 16, /* the host has libuv requests to start or end */
    WEFT__CHORE_DISMISS = 32,  /* there are more workers than cores */
} weft__chore;

/* From anywhere, also a signal handler; errno is kept. While there is no service, the chore waits
 * for the next one to start. */
void weft__service_ask(weft__chore chore);

/* weft__enter and weft__leave for a call that waits for the service. Entering starts it, and a
 * shutdown is refused meanwhile, even if the caller is a plain thread. */
weft_task *weft__service_enter(int *error);
void weft__service_leave(weft_task *self);

/* For the life cycle. What workers use stays open between ending and closing. */
int weft__service_start(void);
void weft__service_end(void);
void weft__service_close(void);
