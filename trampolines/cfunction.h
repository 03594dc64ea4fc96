/* Filling a slot, and calling through one. */
#pragma once
#include "trampolines/slot.h"

/* Checks the arguments that all kinds of cfunction take. */
int weft__cfunction_check(const weft_fn *code, const weft_signature *signature, weft_fn target,
                          unsigned flags);

/* Makes a free slot callable. flags are a slot's. */
void weft__cfunction_fill(weft__slot *slot, const weft_signature *signature, weft_fn target,
                          void *context, unsigned flags);

/* Where the general entries lead. */
void weft__cfunction_dispatch(const weft__slot *slot, weft__frame *frame);
