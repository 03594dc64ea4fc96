/* A slot is the writable half of a cfunction. Its stub, the executable half, lies WEFT__BLOCK_SIZE
 * bytes before it. */
#pragma once
#include "trampolines/signature.h"
#include <stdatomic.h>

/* The collector scans slots conservatively, which keeps contexts alive. A free slot belongs to the
 * list that it is on, and other threads may read only its `state`. */
typedef struct weft__slot {
    weft_fn entry; /* where the stub jumps */
    union {
        void *context;
        struct weft__slot *next; /* while it is free */
    };
    weft_fn target;
    _Atomic uintptr_t state; /* the signature's address and the flags below, or 0 while free */
} weft__slot;

enum {
    WEFT__SLOT_RAW = WEFT_CFUNCTION_RAW,
    WEFT__SLOT_HANDLER = WEFT_CFUNCTION_HANDLER,
    WEFT__SLOT_TIED = 4, /* context is a weft__cleaner, which refers to the object weakly */
    WEFT__SLOT_FLAGS = 7,
};

static inline const weft_signature *weft__slot_signature(uintptr_t state) {
    return (const weft_signature *)(state & ~(uintptr_t)WEFT__SLOT_FLAGS);
}

static inline weft_fn weft__slot_code(const weft__slot *slot) {
    return (weft_fn)((uintptr_t)slot - WEFT__BLOCK_SIZE);
}

static inline weft__slot *weft__slot_of(weft_fn code) {
    return (weft__slot *)((uintptr_t)code + WEFT__BLOCK_SIZE);
}

/* Takes a free slot, makes it callable, and sets *code to its stub. flags are WEFT__SLOT_ flags. */
int weft__slot_new(weft_fn *code, const weft_signature *signature, weft_fn target, void *context,
                   unsigned flags);

/* Frees a live slot whose state the caller has read. False if another thread freed it first. */
bool weft__slot_free(weft__slot *slot, uintptr_t state);

enum { WEFT__CFUNCTION_FLAGS = WEFT_CFUNCTION_RAW | WEFT_CFUNCTION_HANDLER };

static inline bool weft__cfunction_is_valid(const weft_fn *code, const weft_signature *signature,
                                            weft_fn target, unsigned flags) {
    return code && signature && target && !(flags & ~(unsigned)WEFT__CFUNCTION_FLAGS);
}

/* Sets and returns the error for arguments that weft__cfunction_is_valid rejects. */
int weft__cfunction_refuse(unsigned flags);
