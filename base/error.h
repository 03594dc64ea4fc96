/* Where weft_last_error is kept. */
#pragma once

/* The cause of a latest failure. All zero is none. */
typedef struct weft__cause {
    char *text;
    int code; /* stands in for a text that could not be allocated */
} weft__cause;

/* Makes this the calling thread's current cause, as a task is switched in. NULL is its own. */
void weft__cause_use(weft__cause *cause);

/* Exchanges the current cause with another, which carries it from one task to the next. */
void weft__cause_swap(weft__cause *other);

void weft__cause_clear(weft__cause *cause);
