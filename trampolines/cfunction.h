/* What the ways of making a cfunction share. */
#pragma once
#include "trampolines/slot.h"

enum { WEFT__CFUNCTION_FLAGS = WEFT_CFUNCTION_RAW | WEFT_CFUNCTION_HANDLER };

static inline bool weft__cfunction_is_valid(const weft_fn *code, const weft_signature *signature,
                                            weft_fn target, unsigned flags) {
    return code && signature && target && !(flags & ~(unsigned)WEFT__CFUNCTION_FLAGS);
}

/* The error for a request that is not valid. */
int weft__cfunction_refuse(unsigned flags);
