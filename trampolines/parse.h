/* The text of signatures. */
#pragma once
#include "trampolines/ctype.h"

/* Gives the result's type, and the arguments' as the members of a struct. The caller holds the lock
 * of signature.c. */
int weft__parse_signature(const char *text, const weft_ctype **result,
                          const weft_ctype **arguments);
