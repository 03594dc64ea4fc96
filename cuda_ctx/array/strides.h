/* Where the elements of an imported tensor lie, if there are gaps between them. The gaps may hold
 * other tensors' data, so fills, uploads and copies write one contiguous run of elements at a
 * time. */
#pragma once
#include "cuda_ctx/memory/access.h"
#include <weft/gpu_interop.h>

typedef struct weft__strides weft__strides;

/* The layout has been validated. The caller frees *made, which is NULL if the layout has no
 * gaps. */
int weft__strides_new(weft__strides **made, const weft_gpu_layout *layout);

/* Whether each run of the array's memory starts and ends at a multiple of that many bytes. */
bool weft__strides_are_aligned(const weft__strides *strides, size_t alignment);

/* Writes `size` bytes, starting `offset` bytes into the access. */
typedef weft__cu_result weft__run_writer(size_t offset, size_t size, weft__cu_stream stream,
                                         const void *arg);

/* Calls `write` for each run that the access covers, until a call fails. Memory with no gaps is one
 * run. */
weft__cu_result weft__strides_write(const weft__access *access, weft__run_writer *write,
                                    weft__cu_stream stream, const void *arg);
