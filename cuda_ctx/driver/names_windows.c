/* A toolkit's installer sets CUDA_PATH. CUDA 13 keeps its libraries in bin/x64, and 12 in bin. */
#include "cuda_ctx/driver/names.h"

const struct weft__cu_system_names weft__cu_names = {
    .driver = "nvcuda.dll",
    .blas = {"cublas64_", ".dll"},
    .compiler = {"nvrtc64_", "0_0.dll"},
    .builtins = "nvrtc-builtins64_",
    .before_minor = "",
    .after_minor = ".dll",
    .subfolders = {"/bin/x64/", "/bin/"},
};
