/* Public structs whose first field is their size, such as the options of a `_with` function. The
 * caller may have been compiled against an older or a newer version of the struct. `type` is its
 * name, for error messages. */
#pragma once
#include <stddef.h>

/* Copies the caller's struct into `known`, the zeroed struct of this version. `given` may be NULL.
 * A larger struct is refused only if it sets a field that this version lacks. */
int weft__options_read(void *known, size_t known_size, const void *given, const char *type);

/* For a struct that Weft fills in: check its size field, and then write it. Writing keeps the size
 * field, and zeroes the fields that this version lacks. */
int weft__options_check(const void *given, const char *type);
void weft__options_write(void *given, const void *known, size_t known_size);
