/* One run of NVRTC, which must have been required. It needs no device. */
#pragma once
#include "cuda_ctx/compiler/includes.h"
#include "cuda_ctx/driver/driver.h"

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
