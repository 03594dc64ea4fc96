/* Making and freeing cfunctions, on any thread. */
#include "trampolines/cfunction.h"
#include "trampolines/block.h"
#include <weft/error.h>

int weft__cfunction_refuse(unsigned flags) {
    if (flags & ~(unsigned)WEFT__CFUNCTION_FLAGS)
        return weft_fail(WEFT_EINVAL, "the flags %#x are not those of a cfunction", flags);
    return weft_fail(WEFT_EINVAL, "a cfunction needs a place, a signature and a target");
}

/* It need not enter the runtime: at any stop, context is in the slot or still with its caller. */
int weft_cfunction_new(weft_fn *code, const weft_signature *signature, weft_fn target,
                       void *context, unsigned flags) {
    if (!weft__cfunction_is_valid(code, signature, target, flags))
        return weft__cfunction_refuse(flags);
    return weft__slot_new(code, signature, target, context, flags);
}

int weft_cfunction_free(weft_fn code) {
    weft__slot *slot = weft__block_find(code);
    if (!slot) return weft_fail(WEFT_EINVAL, "%p is not a cfunction", (void *)code);
    uintptr_t state = slot->state;
    if (state & WEFT__SLOT_TIED)
        return weft_fail(WEFT_EINVAL, "the cfunction %p is tied, and is freed when its object dies",
                         (void *)code);
    if (!state || !weft__slot_free(slot, state))
        return weft_fail(WEFT_EINVAL, "the cfunction %p has already been freed", (void *)code);
    return 0;
}
