/* From CUDA C text to an image for a device, and from an image to a module. Both may wait. */
#pragma once
#include "cuda_ctx/context.h"

/* The caller frees the image. */
int weft__compile(char **image, const char *source, weft__context *context);

/* The image must outlast the module, since the driver may load parts of it late. */
int weft__compile_module(weft__cu_module *module, const char *image, weft__context *context);
