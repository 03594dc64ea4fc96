/* The record of an array, and accesses to arrays. An array is a collected handle on a range of a
 * weft__memory, and never changes once it is made. */
#pragma once
#include "cuda_ctx/memory/memory.h"

struct weft_gpu_array {
    weft__memory *memory;
    weft_gpu_array *whole; /* for a view, the array that owns the memory; otherwise NULL */
    size_t offset, size;
};

/* A read or write of an array by a piece of work. The range counts from the start of the array's
 * memory, so it includes a view's offset. */
typedef struct weft__access {
    weft_gpu_array *array;
    weft__byte_range range;
} weft__access;

static inline weft__access weft__array_access(weft_gpu_array *array, size_t offset, size_t size,
                                              bool write) {
    return (weft__access){array, {array->offset + offset, array->offset + offset + size, write}};
}

static inline weft__cu_address weft__access_address(const weft__access *access) {
    return access->array->memory->address + access->range.begin;
}

/* Only for a pinned array. */
static inline void *weft__access_host_address(const weft__access *access) {
    return (char *)access->array->memory->origin + access->range.begin;
}

/* A view, or an imported tensor, may start at any byte. */
static inline bool weft__array_is_aligned(const weft_gpu_array *array, size_t alignment) {
    return (array->memory->address + array->offset) % alignment == 0;
}

/* The access to a whole array that an argument asks for. The argument must set `read` or
 * `write`. */
static inline weft__access weft__arg_access(const weft_gpu_arg *arg) {
    weft_gpu_array *array = arg->write ? arg->write : arg->read;
    return weft__array_access(array, 0, array->size, arg->write);
}
