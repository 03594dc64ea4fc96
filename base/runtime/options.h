/* Structs that start with their size, such as the options of a `_with` form. */
#pragma once
#include <stddef.h>

/* Copies what the caller's version of the struct has into the zeroed known one. given may be NULL.
 * A newer caller is refused only if it sets a field that this version lacks. */
int weft__options_read(void *known, size_t known_size, const void *given, const char *type);

/* The same for a struct that Weft fills in. Once its size has been checked, writing keeps that, and
 * zeroes the fields that this version lacks. */
int weft__options_check(const void *given, const char *type);
void weft__options_write(void *given, const void *known, size_t known_size);
