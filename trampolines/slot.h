/* The data half of a cfunction, and its allocator. The stub lies one block's length before it. */
#pragma once
#include "trampolines/signature.h"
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
    WEFT__SLOT_HANDLER = WEFT_CFUNCTION_HANDLER,
    WEFT__SLOT_TIED = 4, /* context is a weft__cleaner, which hides the object from the collector */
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

/* A call through a free slot reaches weft__call_general, which reports it. */
static inline void weft__slot_push(weft__slot **list, weft__slot *slot) {
    slot->entry = weft__abi_general;
    slot->next = *list;
    *list = slot;
}

/* Takes a free slot, makes it callable, and gives its code. flags are a slot's. */
int weft__slot_new(weft_fn *code, const weft_signature *signature, weft_fn target, void *context,
                   unsigned flags);

/* Frees a slot that was seen live, with this state. False if another thread was first. */
bool weft__slot_free(weft__slot *slot, uintptr_t state);

enum { WEFT__CFUNCTION_FLAGS = WEFT_CFUNCTION_RAW | WEFT_CFUNCTION_HANDLER };

static inline bool weft__cfunction_is_valid(const weft_fn *code, const weft_signature *signature,
                                            weft_fn target, unsigned flags) {
    return code && signature && target && !(flags & ~(unsigned)WEFT__CFUNCTION_FLAGS);
}

/* The error for a request that is not valid. */
int weft__cfunction_refuse(unsigned flags);
