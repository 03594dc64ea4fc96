/* The C half of a call through a cfunction, which the entries in assembly lead to. It runs on
 * whichever thread makes the call. Unless the cfunction is raw, it enters the runtime and pins the
 * task around the target, and undoes that also if an exception unwinds the call. A target may free
 * its own cfunction, so nothing reads the slot after the target returns. */
#pragma once
#include "atomics/cpu.h"
#include "base/runtime/crash.h"
#include "gc/weak/cleaner.h"
#include "sched/mutator.h"
#include "trampolines/slot.h"

__attribute__((noinline, unused)) static _Noreturn void report_freed(const weft__slot *slot,
                                                                     const char *why) {
    weft__crash("call through a freed cfunction at %p, whose target was %p%s",
                (void *)weft__slot_code(slot), (void *)slot->target, why);
}

static inline uintptr_t state_of(const weft__slot *slot) {
    uintptr_t state = weft__relaxed_load(&slot->state);
    if (weft__unlikely(!state)) report_freed(slot, "");
    return state;
}

static inline void *context_of(const weft__slot *slot, uintptr_t state) {
    if (!(state & WEFT__SLOT_TIED)) return slot->context;
    void *object = ((weft__cleaner *)slot->context)->object;
    if (!object) report_freed(slot, ": the object that it was tied to has died");
    return object;
}

typedef struct managed_call {
    weft_task *self; /* NULL if the runtime was not entered */
    bool attached_here;
    unsigned pins; /* the task's runtime pins, including this call's */
} managed_call;

/* If the thread cannot be attached, there is no caller to return the error to. The target runs
 * anyway, and gets the error from its first Weft call that needs an attached thread. */
static inline managed_call enter(void) {
    bool attached_here;
    weft_task *self = weft__enter_pinned(&attached_here);
    return (managed_call){self, attached_here, self ? weft__runtime_pins(self) : 0};
}

static inline void leave(managed_call *entered) {
    if (entered->self) weft__leave_pinned(entered->self, entered->attached_here);
    entered->self = NULL;
}

/* If the host restored a saved state before it threw, this call's pin is already gone, and there is
 * nothing to leave. */
static inline void leave_on_unwind(managed_call *entered) {
    if (entered->self && weft__runtime_pins(entered->self) >= entered->pins) leave(entered);
}
