/* How to find the caller of a frame, as the compiler's unwinding tables tell it. */
#pragma once
#include "base/os/probe.h"

typedef enum weft__anchor {
    WEFT__UNCHANGED, /* the value is still in its register */
    WEFT__UNDEFINED, /* there is none: the frame is the outermost */
    WEFT__OBSCURE,   /* it would take a register that a weft__frame does not have */
    WEFT__FROM_STACK,
    WEFT__FROM_BASE,
    WEFT__FROM_TOP,
} weft__anchor;

typedef struct weft__place {
    weft__anchor anchor;
    int32_t offset;
} weft__place;

typedef struct weft__frame_rule {
    weft__place top;        /* of the frame, which is the caller's stack pointer */
    bool top_is_saved;      /* in that place, and is not the place itself */
    bool is_signal;         /* the caller made no call, but was interrupted */
    weft__place base, link; /* where the caller's frame pointer and the return address are saved */
} weft__frame_rule;

/* False if there is no table for the code. It takes no lock. */
bool weft__frame_rule_find(weft__probe *probe, uintptr_t code, weft__frame_rule *rule);
