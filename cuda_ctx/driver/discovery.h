/* Finding NVIDIA's libraries. These block, and fail with a cause that says where they looked. */
#pragma once
#include "cuda_ctx/driver/driver.h"
#include <stdbool.h>

/* True if there is no such file, rather than one that does not load. */
bool weft__library_driver_is_absent(void);

/* The driver, if it is a real one and new enough. *version is as CUDA gives it: 12040 for 12.4.
 * One that is refused still sets what is known of it. */
int weft__library_open_driver(void **library, int *version);

/* The newest version of cuBLAS or NVRTC that a driver of that version can run. One that has
 * dropped GPUs of that compute capability is taken only if there is no other. 0 is any GPU. */
int weft__library_open_blas(void **library, int driver_version, int capability);
int weft__library_open_compiler(void **library, int driver_version, int capability);

/* An NVRTC's newest architecture that is not newer than the capability, or 0 if it has none. */
int weft__library_best_architecture(weft__cu_result (*count_them)(int *),
                                    weft__cu_result (*list_them)(int *), int capability);

/* The path of the file that a loaded function came from, or "". */
const char *weft__library_file_of(const void *function);
