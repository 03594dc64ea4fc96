/* Storage for weft_last_error. A cause is the message of the latest failure. Each task has one, and
 * each thread has another for when it runs no task. */
#pragma once

/* A zeroed cause has no message. */
typedef struct weft__cause {
    const char *text;
    char *allocated; /* equals `text` if that must be freed, and is otherwise NULL */
} weft__cause;

/* Makes this the calling thread's current cause, when a task is switched in. NULL selects the
 * thread's own cause. */
void weft__cause_use(weft__cause *cause);

/* Exchanges the current cause with *other, to hand a message from one task to another. */
void weft__cause_swap(weft__cause *other);

void weft__cause_clear(weft__cause *cause);

/* weft_fail for routine failures. It stores the pointer, and neither formats nor allocates. */
int weft__fail_literal(int code, const char *literal);
