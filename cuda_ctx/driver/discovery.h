/* Finding NVIDIA's libraries. These block, and fail with a cause that says where they looked. */
#pragma once
#include "base/os/library.h"
#include "cuda_ctx/driver/driver.h"
#include <stdbool.h>

/* True if there is no such file, rather than one that does not load. */
bool weft__cu_driver_is_absent(void);

/* The driver, if it is a real one and new enough. *version is as CUDA gives it: 12040 for 12.4.
 * One that is refused still sets what is known of it. */
int weft__cu_open_driver(weft__library **library, int *version);

/* The newest version of cuBLAS or NVRTC that a driver of that version can run. One that has
 * dropped GPUs of that compute capability is taken only if there is no other. 0 is any GPU. */
int weft__cu_open_blas(weft__library **library, int driver_version, int capability);
int weft__cu_open_compiler(weft__library **library, int driver_version, int capability);

/* An NVRTC's newest architecture that is not newer than the capability, or 0 if it has none. */
int weft__cu_best_architecture(weft__cu_result (*get_count)(int *),
                               weft__cu_result (*get_list)(int *), int capability);
