/* The service thread. It owns libuv's loop, never runs the host's tasks and is never stopped, so
 * timers fire and blocked threads lose their cores whatever the workers are doing. */
#pragma once

typedef enum weft__chore {
    WEFT__CHORE_ADD_WORKER = 1, /* there is work and a free core, but no idle worker */
    WEFT__CHORE_TRIM = 2,       /* the pools hold warm stacks */
    WEFT__CHORE_END = 4,
} weft__chore;

/* From any thread, also in a critical section. */
void weft__service_ask(weft__chore chore);

/* For the life cycle. Between ending and closing, asking is still allowed, and does nothing. */
int weft__service_start(void);
void weft__service_end(void);
void weft__service_close(void);
