/* Finding NVIDIA's libraries. These block, and fail with a cause that says where they looked. */
#pragma once

/* The driver, if it is a real one and new enough. *version is as CUDA gives it: 12040 for 12.4. */
int weft__library_open_driver(void **library, int *version);

/* The newest version of cuBLAS or NVRTC that a driver of that version can run. */
int weft__library_open_blas(void **library, int driver_version);
int weft__library_open_compiler(void **library, int driver_version);
