/* Reading PTX text, cubins and fatbins. An image here has a zero after it, and is aligned. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The driver takes no size, and would read past the end of an image that is cut short. */
int weft__image_check(const char *image, size_t size);

/* How many parameters a kernel of a checked image has, or -1 if that cannot be told. */
int weft__image_parameter_count(const char *image, const char *name);

/* False if no kernel of a checked image calls printf or assert. */
bool weft__image_may_print(const char *image);
