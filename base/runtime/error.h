/* Where weft_last_error is kept. */
#pragma once

/* The cause of a latest failure. All zero is none. */
typedef struct weft__cause {
    const char *text;
    char *allocated; /* the same, unless it is a literal */
} weft__cause;

/* Makes this the calling thread's current cause, as a task is switched in. NULL is its own. */
void weft__cause_use(weft__cause *cause);

/* Exchanges the current cause with another, which carries it from one task to the next. */
void weft__cause_swap(weft__cause *other);

void weft__cause_clear(weft__cause *cause);

/* weft_fail for failures that are a part of normal work. It only keeps the pointer. */
int weft__fail_literal(int code, const char *literal);
