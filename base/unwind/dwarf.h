/* How to find the caller of a frame, as the compiler's unwinding tables tell it. */
#pragma once
#include "base/os/probe.h"

typedef enum weft__base_register {
    WEFT__UNCHANGED, /* the value is still in its register */
    WEFT__UNDEFINED, /* there is none: the frame is the outermost */
    WEFT__UNTRACKED, /* it would take a register that a weft__frame does not have */
    WEFT__FROM_STACK,
    WEFT__FROM_BASE,
    WEFT__FROM_CFA,
} weft__base_register;

typedef struct weft__location {
    weft__base_register anchor;
    int32_t offset;
} weft__location;

typedef struct weft__frame_rule {
    weft__location cfa; /* of the frame, which is the caller's stack pointer */
    bool cfa_is_saved;  /* in that place, and is not the place itself */
    bool is_signal;     /* the caller made no call, but was interrupted */
    weft__location base,
        link; /* where the caller's frame pointer and the return address are saved */
} weft__frame_rule;

/* False if there is no table for the code. It takes no lock. */
bool weft__frame_rule_find(weft__probe *probe, uintptr_t code, weft__frame_rule *rule);
