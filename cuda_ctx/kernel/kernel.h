/* Kernels and functions. A weft_gpu_kernel is valid in any context. A weft__function is that kernel
 * as loaded into one context, which CUDA calls a CUfunction. */
#pragma once
#include "cuda_ctx/stream/context.h"
#include "cuda_ctx/stream/generation.h"
#include <weft/gpu.h>

/* A function never changes once it is made, and lasts until its generation ends. */
typedef struct weft__function {
    weft__resource resource;
    struct weft__function *next;
    const char *name;
    weft__cu_function handle;
    unsigned most_threads;
    size_t most_shared_memory;                   /* dynamic shared memory, in bytes */
    int parameter_count;                         /* -1 if it is not known */
    uint16_t parameter_sizes[WEFT_GPU_MAX_ARGS]; /* 0 where it is not known */
} weft__function;

/* Loads the kernel into the context, unless that has been done. May wait. */
int weft__kernel_function(const weft__function **found, const weft_gpu_kernel *kernel,
                          weft__context *context);
