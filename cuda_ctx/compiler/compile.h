/* Compiling CUDA C to an image (a cubin or PTX), and loading an image as a module. */
#pragma once
#include "cuda_ctx/compiler/includes.h"
#include "cuda_ctx/stream/context.h"

/* Compiles for the context's device, or finds the image in the disk cache. The caller frees *image.
 * *includes is replaced by the files that the source includes now. May wait. */
int weft__compile(char **image, weft__includes *includes, const char *source,
                  weft__context *context);

/* Loads an image into the context. The image must outlive the module, because the driver may load
 * its kernels lazily. May wait and collect. */
int weft__compile_module(weft__cu_module *module, const char *image, weft__context *context);

/* ---- One run of NVRTC, after weft__cu_require(WEFT__CU_COMPILER). It needs no device. ---- */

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
 * After a success, the caller must clear job->path and free job->output. It blocks. */
int weft__nvrtc_prepare(weft__compilation *job, const char *source, int capability);

/* Compiles the weft__compilation at `arg`, and sets its result and output. Needs a large stack. */
void weft__nvrtc_run(void *arg);
