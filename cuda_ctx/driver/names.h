/* What NVIDIA's libraries are called on this system, and where a toolkit keeps them. */
#pragma once

typedef struct weft__cu_library_name {
    const char *before_major, *after_major; /* around the major version of CUDA */
} weft__cu_library_name;

extern const struct weft__cu_system_names {
    const char *driver;
    weft__cu_library_name blas, compiler;
    const char *builtins, *before_minor, *after_minor; /* NVRTC's helper, around both versions */
    const char *subfolders[2];                         /* of a toolkit, with both slashes */
    const char *default_toolkit;                       /* NULL if only CUDA_PATH can name one */
} weft__cu_names;
