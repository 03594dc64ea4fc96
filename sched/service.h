/* The service thread. It owns libuv's loop, never runs the host's tasks and is never stopped, so
 * timers fire and blocked threads lose their cores whatever the workers are doing. */
#pragma once

typedef enum weft__chore {
    WEFT__CHORE_ADD_WORKER = 1, /* there is work and a free core, but no idle worker */
    WEFT__CHORE_TRIM = 2,       /* the pools hold warm stacks */
    WEFT__CHORE_CANCEL = 4,     /* cancellations wait to be delivered */
    WEFT__CHORE_END = 8,
} weft__chore;

/* From anywhere, also a signal handler; errno is kept. While there is no service, it does nothing.
 */
void weft__service_ask(weft__chore chore);

/* For the life cycle. What workers use stays open between ending and closing. */
int weft__service_start(void);
void weft__service_end(void);
void weft__service_close(void);
