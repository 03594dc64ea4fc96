/* Where the entries lead (abi.h). Only assembly calls these, so an optimiser must keep them. */
#pragma once
#include "trampolines/slot.h"

__attribute__((used)) void weft__call_general(const weft__slot *slot, char *frame);

/* These take whatever the argument registers hold, and pass it on bit for bit. */
__attribute__((used)) uint64_t weft__call_short_integer(void *a, void *b, void *c, void *d, void *e,
                                                        const weft__slot *slot, double w, double x,
                                                        double y, double z);
__attribute__((used)) double weft__call_short_float(void *a, void *b, void *c, void *d, void *e,
                                                    const weft__slot *slot, double w, double x,
                                                    double y, double z);
