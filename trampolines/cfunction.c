/* Making, calling and freeing cfunctions, on any thread. */
#include "trampolines/cfunction.h"
#include "atomics/cpu.h"
#include "atomics/relaxed.h"
#include "base/crash.h"
#include "gc/tie.h"
#include "sched/call.h"
#include "trampolines/block.h"
#include "trampolines/signature.h"
#include <weft/error.h>

_Static_assert(sizeof(weft__slot) == WEFT__SLOT_SIZE &&
                   offsetof(weft__slot, entry) == WEFT__SLOT_ENTRY &&
                   offsetof(weft__slot, context) == WEFT__SLOT_CONTEXT &&
                   offsetof(weft__slot, target) == WEFT__SLOT_TARGET,
               "offsets.h describes a slot");
_Static_assert(offsetof(weft__layout, integer_registers) == WEFT__LAYOUT_INTEGER_REGISTERS &&
                   offsetof(weft__layout, stack_words) == WEFT__LAYOUT_STACK_WORDS &&
                   offsetof(weft__layout, has_floats) == WEFT__LAYOUT_HAS_FLOATS,
               "offsets.h describes a layout");
_Static_assert(_Alignof(weft_signature) > WEFT__SLOT_FLAGS, "the flags fit below a signature");

int weft__cfunction_check(const weft_fn *code, const weft_signature *signature, weft_fn target,
                          unsigned flags) {
    if (!code || !signature || !target)
        return weft_fail(WEFT_EINVAL, "a cfunction needs a place, a signature and a target");
    if (flags & ~(unsigned)WEFT_CFUNCTION_RAW)
        return weft_fail(WEFT_EINVAL, "the flags %#x are not those of a cfunction", flags);
    return 0;
}

void weft__cfunction_fill(weft__slot *slot, const weft_signature *signature, weft_fn target,
                          void *context, unsigned flags) {
    const weft__layout *layout = &signature->layout;
    slot->entry = flags == WEFT__SLOT_RAW && layout->direct ? layout->direct : layout->general;
    slot->context = context;
    slot->target = target;
    /* Release pairs with the exchange in weft_cfunction_free. Whoever calls the code is ordered by
     * the way in which the host handed it over. */
    atomic_store_explicit(&slot->state, (uintptr_t)signature | flags, memory_order_release);
}

/* It need not enter the runtime: at any stop, context is in the slot or still with its caller. */
int weft_cfunction_new(weft_fn *code, const weft_signature *signature, weft_fn target,
                       void *context, unsigned flags) {
    int error = weft__cfunction_check(code, signature, target, flags);
    if (error) return error;
    weft__slot *slot = weft__slot_take(&error);
    if (!slot) return error;
    weft__cfunction_fill(slot, signature, target, context, flags);
    *code = weft__slot_code(slot);
    return 0;
}

int weft_cfunction_free(weft_fn code) {
    weft__slot *slot = weft__block_find(code);
    if (!slot) return weft_fail(WEFT_EINVAL, "%p is not a cfunction", (void *)code);
    uintptr_t state = slot->state;
    if (state & WEFT__SLOT_TIED)
        return weft_fail(WEFT_EINVAL, "the cfunction %p is tied, and is freed when its object dies",
                         (void *)code);
    /* Of two threads that free it at once, only one gets the slot. */
    if (!state || !atomic_compare_exchange_strong(&slot->state, &state, 0))
        return weft_fail(WEFT_EINVAL, "the cfunction %p has already been freed", (void *)code);
    weft__slot_give(slot);
    return 0;
}

static _Noreturn void report(const weft__slot *slot, const char *why) {
    weft__crash("call through a freed cfunction at %p, whose target was %p%s",
                (void *)weft__slot_code(slot), (void *)slot->target, why);
}

/* The target may free the slot, so nothing looks at it afterwards. */
static inline void invoke(const weft__slot *slot, uintptr_t state, weft__frame *frame) {
    const weft_signature *signature =
        (const weft_signature *)(state & ~(uintptr_t)WEFT__SLOT_FLAGS);
    void *context = slot->context;
    if (state & WEFT__SLOT_TIED) {
        context = ((weft__tie *)context)->object;
        if (!context) report(slot, ": the object that it was tied to has died");
    }
    weft__abi_invoke(frame, &signature->layout, slot->target, context);
}

void weft__cfunction_dispatch(const weft__slot *slot, weft__frame *frame) {
    uintptr_t state = weft__peek(&slot->state);
    if (weft__unlikely(!state)) report(slot, "");
    /* If the thread cannot be attached, there is nobody to return the error to. The target then
     * runs all the same, and gets that error from the first Weft call that needs the thread. */
    bool attached_here = false;
    weft_task *self = state & WEFT__SLOT_RAW ? NULL : weft__enter_pinned(&attached_here);
    invoke(slot, state, frame);
    if (self) weft__leave_pinned(self, attached_here);
}
