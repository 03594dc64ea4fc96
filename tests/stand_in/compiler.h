/* The host's C++ compiler makes a shared library of a text of CUDA C, after prelude.hpp and before
 * an entry for each kernel. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

typedef struct text {
    char *data; /* with a zero after it */
    size_t size;
} text;

/* The caller frees both texts, even if it fails. */
__attribute__((visibility("hidden"))) bool stand_in_compile(const char *source, text *log,
                                                            text *image);
