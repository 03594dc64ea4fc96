/* Finding NVIDIA's libraries. These block, and fail with a cause that says where they looked. */
#pragma once
#include <stdbool.h>

/* True if there is no such file, rather than one that does not load. */
bool weft__library_driver_is_absent(void);

/* The driver, if it is a real one and new enough. *version is as CUDA gives it: 12040 for 12.4.
 * One that is refused still sets what is known of it. */
int weft__library_open_driver(void **library, int *version);

/* The newest version of cuBLAS or NVRTC that a driver of that version can run. */
int weft__library_open_blas(void **library, int driver_version);
int weft__library_open_compiler(void **library, int driver_version);
