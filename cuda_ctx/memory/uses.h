/* The unfinished work that reads and writes the parts of some memory. The caller locks the list. */
#pragma once
#include "cuda_ctx/stream/stream.h"

/* What one piece of work does to a range of bytes. */
typedef struct weft__span {
    size_t begin, end;
    bool write;
} weft__span;

typedef struct weft__use {
    weft__point point;
    weft__span span;
} weft__use;

typedef struct weft__uses {
    weft__use *items; /* the owner frees them */
    size_t count, capacity;
} weft__uses;

/* Makes room for more, and for one at least. */
int weft__uses_grow(weft__uses *uses);

/* Notes a use, without ordering it. */
int weft__uses_add(weft__uses *uses, weft__use next);

/* With the context bound: orders the use's stream after the uses that conflict with it, and notes
 * it. */
int weft__uses_order(weft__uses *uses, weft__use next);
