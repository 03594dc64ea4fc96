/* Looks up the rule for finding a frame's caller, in the unwind tables that compilers
 * emit. The CFA (canonical frame address) is the caller's stack pointer at the call. */
#pragma once
#include "base/os/probe.h"

typedef enum weft__location_base {
    WEFT__UNCHANGED, /* the value is still in its register */
    WEFT__UNDEFINED, /* there is no value: the frame is the outermost */
    WEFT__UNTRACKED, /* it depends on a register that weft__frame lacks */
    WEFT__FROM_SP,
    WEFT__FROM_FP,
    WEFT__FROM_CFA,
} weft__location_base;

/* An address: a register or the CFA, plus an offset. */
typedef struct weft__location {
    weft__location_base base;
    int32_t offset;
} weft__location;

typedef struct weft__frame_rule {
    weft__location cfa;
    bool cfa_is_saved; /* the CFA is the word stored at `cfa`, and not that address itself */
    bool is_signal;    /* a signal frame: the caller was interrupted, and made no call */
    weft__location fp; /* where the caller's frame pointer is saved */
    weft__location lr; /* where the return address is saved */
} weft__frame_rule;

/* False if no table covers pc, or if the table cannot be read. It takes no lock. */
bool weft__frame_rule_find(weft__probe *probe, uintptr_t pc, weft__frame_rule *rule);

/* The registers that a function has saved for its caller by the time that it gets to pc. */
typedef struct weft__saved_registers {
    uint32_t set;        /* a bit for each register's number; higher numbers hold no pointers */
    int32_t offsets[32]; /* from the CFA */
} weft__saved_registers;

weft__saved_registers weft__saved_registers_find(weft__probe *probe, uintptr_t pc);
