/* Compiled kernels on disk, shared between threads and processes. The cache is only a short cut:
 * whatever goes wrong with it counts as a miss. Its functions block. */
#pragma once
#include "base/setting.h"
#include <stddef.h>

extern weft__setting weft__cache_setting;

/* The image kept for a text and a target, which the caller frees, or NULL. */
void *weft__cache_load(const char *target, const char *source);
void weft__cache_store(const char *target, const char *source, const void *image, size_t size);
