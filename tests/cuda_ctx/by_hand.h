/* Compiling as a host would, with whichever NVRTC is on the loader's path. */
#pragma once
#include "tests/test.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* The output of that kind, "CUBIN" or "PTX", which the caller frees. With no NVRTC it skips. */
static inline char *compile_by_hand(size_t *size, const char *source, int capability,
                                    const char *kind) {
    void *library = dlopen("libnvrtc.so.13", RTLD_NOW), *program;
    if (!library && !(library = dlopen("libnvrtc.so.12", RTLD_NOW))) skip();
    char architecture[32], get_size[32], get[32];
    snprintf(architecture, sizeof architecture, "-arch=sm_%d", capability);
    snprintf(get_size, sizeof get_size, "nvrtcGet%sSize", kind);
    snprintf(get, sizeof get, "nvrtcGet%s", kind);
    int (*create)(void **, const char *, const char *, int, void *, void *) =
        dlsym(library, "nvrtcCreateProgram");
    int (*compile)(void *, int, char **) = dlsym(library, "nvrtcCompileProgram");
    assert_int_equal(create(&program, source, "by_hand.cu", 0, NULL, NULL), 0);
    assert_int_equal(compile(program, 1, (char *[]){architecture}), 0);
    assert_int_equal(((int (*)(void *, size_t *))dlsym(library, get_size))(program, size), 0);
    char *output = calloc(1, *size + 1);
    assert_int_equal(((int (*)(void *, char *))dlsym(library, get))(program, output), 0);
    ((int (*)(void **))dlsym(library, "nvrtcDestroyProgram"))(&program);
    return output;
}
