/* A disk cache of compiled kernels, shared between threads and processes. Any failure counts as a
 * miss. The functions block. */
#pragma once
#include "base/runtime/setting.h"
#include <stddef.h>
#include <stdint.h>

extern weft__setting weft__cache_setting;

/* Extends a hash, which starts as WEFT__EMPTY_HASH, with more bytes. */
#define WEFT__EMPTY_HASH UINT64_C(0xcbf29ce484222325)
uint64_t weft__cache_hash(uint64_t sum, const void *data, size_t size);

/* The key is the source and the target. The target is a string that names everything else that the
 * image depends on, and becomes part of a file name. Loading returns the image, which the caller
 * frees, or NULL. */
void *weft__cache_load(const char *target, const char *source);
void weft__cache_store(const char *target, const char *source, const void *image, size_t size);
