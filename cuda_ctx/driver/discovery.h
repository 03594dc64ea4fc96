/* Finding and loading NVIDIA's libraries. These functions block. When one fails, its error message
 * lists the files that it tried. */
#pragma once
#include "base/os/library.h"
#include "cuda_ctx/driver/driver.h"
#include <stdbool.h>

/* True if the driver's library does not exist. False if it exists, whether or not it loads. */
bool weft__cu_driver_is_absent(void);

/* Loads the driver, and fails if it is the toolkit's stub or is too old. *version is in CUDA's
 * form: 12040 for 12.4. *library and *version are set as far as they are known, even on failure. */
int weft__cu_open_driver(weft__library **library, int *version);

/* Loads a cuBLAS or NVRTC that a driver of that version can run. A library that does not support
 * GPUs of that compute capability is chosen only if no other is found. A capability of 0 accepts
 * any library. */
int weft__cu_open_blas(weft__library **library, int driver_version, int capability);
int weft__cu_open_compiler(weft__library **library, int driver_version, int capability);

/* The newest architecture that an NVRTC supports and that is not newer than `capability`, or 0 if
 * there is none. The functions are its nvrtcGetNumSupportedArchs and nvrtcGetSupportedArchs. */
int weft__cu_best_architecture(weft__cu_result (*get_count)(int *),
                               weft__cu_result (*get_list)(int *), int capability);
