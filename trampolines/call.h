/* Where the entries lead (abi.h). Only assembly calls these. */
#pragma once
#include "trampolines/slot.h"

void weft__call_general(const weft__slot *slot, char *frame);

/* These take whatever the argument registers hold, and pass it on bit for bit. */
uint64_t weft__call_short_integer(void *a, void *b, void *c, void *d, void *e,
                                  const weft__slot *slot, double w, double x, double y, double z);
double weft__call_short_float(void *a, void *b, void *c, void *d, void *e, const weft__slot *slot,
                              double w, double x, double y, double z);
