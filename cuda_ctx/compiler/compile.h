/* From CUDA C text to an image for a device, and from an image to a module. Both may wait. */
#pragma once
#include "cuda_ctx/compiler/includes.h"
#include "cuda_ctx/stream/context.h"

/* The caller frees the image. includes is replaced by what the text includes now. */
int weft__compile(char **image, weft__includes *includes, const char *source,
                  weft__context *context);

/* The image must outlast the module, since the driver may load parts of it late. */
int weft__compile_module(weft__cu_module *module, const char *image, weft__context *context);
