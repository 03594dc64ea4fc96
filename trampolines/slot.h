/* The data half of a cfunction, and its allocator. The stub lies one block's length before it. */
#pragma once
#include "trampolines/abi.h"
#include "trampolines/offsets.h"
#include <stdatomic.h>

/* Every word is a root. Only state may be touched by a thread that does not own the slot. */
typedef struct weft__slot {
    weft_fn entry;
    union {
        void *context;
        struct weft__slot *next; /* while it is free */
    };
    weft_fn target;
    _Atomic uintptr_t state; /* the signature's address and the flags below, or 0 while free */
} weft__slot;

enum {
    WEFT__SLOT_RAW = WEFT_CFUNCTION_RAW,
    WEFT__SLOT_TIED = 2, /* context is a weft__tie, which hides the object from the collector */
    WEFT__SLOT_FLAGS = 7,
};

static inline weft_fn weft__slot_code(const weft__slot *slot) {
    return (weft_fn)((uintptr_t)slot - WEFT__BLOCK_SIZE);
}

/* A free slot. On failure, NULL, with weft_last_error set and *error its code. */
weft__slot *weft__slot_take(int *error);

/* Takes back a slot whose state is 0. */
void weft__slot_give(weft__slot *slot);
