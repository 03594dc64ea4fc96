/* Inspecting images: PTX text, cubins and fatbins. Each image passed here must be aligned as malloc
 * aligns, and be followed by a zero byte. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Fails if the image is truncated or of no known format. The driver takes no size, and would read
 * past the end of a truncated image. */
int weft__image_check(const char *image, size_t size);

/* How many parameters the named kernel has, or -1 if the image does not show that. This function
 * and the next need an image that has passed weft__image_check, or that NVRTC made. */
int weft__image_parameter_count(const char *image, const char *name);

/* False only if no kernel of the image calls printf or assert. */
bool weft__image_may_print(const char *image);
