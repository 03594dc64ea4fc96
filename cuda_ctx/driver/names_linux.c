/* The names are versioned, because the unversioned ones are installed only with a toolkit. */
#include "cuda_ctx/driver/names.h"

const struct weft__cu_system_names weft__cu_names = {
    .driver = "libcuda.so.1",
    .blas = {"libcublas.so.", ""},
    .compiler = {"libnvrtc.so.", ""},
    .builtins = "libnvrtc-builtins.so.",
    .before_minor = ".",
    .after_minor = "",
    .subfolders = {"/lib64/", "/lib/"},
    .default_toolkit = "/usr/local/cuda",
};
