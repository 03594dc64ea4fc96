/* The host's C++ compiler makes a shared library of a text of CUDA C, after prelude.hpp and before
 * an entry for each kernel. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

typedef struct text {
    char *data; /* with a zero after it */
    size_t size;
} text;

/* Like NVRTC, the compiler sees no header of the host's C library. It has those that it is given,
 * and the files in the folders of the -I options. Only the text itself finds files in the working
 * folder. */
typedef struct compiler_input {
    const char *source;
    int header_count, option_count;
    const char *const *header_names, *const *header_texts, *const *options;
} compiler_input;

/* The caller frees both texts, even if it fails. */
bool stand_in_compile(const compiler_input *input, text *log, text *image);
