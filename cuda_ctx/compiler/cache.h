/* Compiled kernels on disk, shared between threads and processes. The cache is only a short cut:
 * whatever goes wrong with it counts as a miss. Its functions block. */
#pragma once
#include "base/runtime/setting.h"
#include <stddef.h>
#include <stdint.h>

extern weft__setting weft__cache_setting;

/* Extends a hash, which starts as WEFT__EMPTY_HASH, with more bytes. */
#define WEFT__EMPTY_HASH UINT64_C(0xcbf29ce484222325)
uint64_t weft__cache_hash(uint64_t sum, const void *data, size_t size);

/* A target names all else that the image depends on, and is part of a file's name.
 * The image kept for a text and a target, which the caller frees, or NULL. */
void *weft__cache_load(const char *target, const char *source);
void weft__cache_store(const char *target, const char *source, const void *image, size_t size);
