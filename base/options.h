/* Reading the options of a `_with` form, which start with their size. */
#pragma once
#include <stddef.h>

/* Copies what the caller's version of the struct has into the zeroed known one. given may be NULL.
 * A newer caller is refused only if it sets a field that this version lacks. */
int weft__options_read(void *known, size_t known_size, const void *given, const char *type);
