/* From CUDA C text to an image for a device, and from an image to a module. Both may wait. */
#pragma once
#include "cuda_ctx/compiler/includes.h"
#include "cuda_ctx/stream/context.h"

/* The caller frees the image. includes is replaced by what the text includes now. */
int weft__compile(char **image, weft__includes *includes, const char *source,
                  weft__context *context);

/* The image must outlast the module, since the driver may load parts of it late. */
int weft__compile_module(weft__cu_module *module, const char *image, weft__context *context);

/* ---- One run of NVRTC. ---- */

typedef struct weft__compilation {
    const char *source;
    weft__include_path path;
    char architecture[24]; /* sm_90 for a cubin, or compute_90 for PTX */
    bool makes_ptx;

    weft__cu_result result;
    char *output; /* the image, or on failure the log; NULL when out of memory */
    size_t size;
} weft__compilation;

/* Chooses the architecture for a GPU of that compute capability, and finds the toolkit's headers.
 * If it succeeds, the caller clears the path afterwards, and frees the output. It blocks. */
int weft__nvrtc_prepare(weft__compilation *job, const char *source, int capability);

/* Compiles, on a large stack. The argument is the compilation, and the result is NULL. */
void weft__nvrtc_run(void *arg);
