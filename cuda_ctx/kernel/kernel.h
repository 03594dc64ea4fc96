/* Kernels, and their functions: a kernel as it has been loaded into one context. */
#pragma once
#include "cuda_ctx/stream/context.h"
#include "cuda_ctx/stream/generation.h"
#include <weft/gpu.h>

/* It never changes once it is made, and lasts for its generation. */
typedef struct weft__function {
    weft__resource resource;
    struct weft__function *next;
    const char *name;
    weft__cu_function handle;
    unsigned most_threads;
    size_t most_shared_memory; /* dynamic */
    int parameter_count;       /* -1 if it is not known */
    uint64_t not_pointers;     /* a bit for each parameter that is known not to be one */
} weft__function;

/* Loads the kernel into the context, unless that has been done. May wait. */
int weft__kernel_function(const weft__function **found, const weft_gpu_kernel *kernel,
                          weft__context *context);
