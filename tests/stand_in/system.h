/* What the stand-in needs that differs between systems. On Windows it works only under Wine,
 * through which it runs the Linux machine's shell and cross compiler. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* A path as that shell knows it. */
const char *stand_in_shell_path(const char *path);

/* A shared library that was loaded from bytes in memory. `handle` is for dlsym, or NULL. */
typedef struct stand_in_library {
    void *handle;
    intptr_t file;
} stand_in_library;

enum { LARGEST_HEADER = 1024 }; /* how much of a damaged image may be read */

bool stand_in_is_library(const void *image);
stand_in_library stand_in_load(const void *image);
void stand_in_unload(stand_in_library library);
