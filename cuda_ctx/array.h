/* An array: a collected handle on a range of device memory. It never changes once it is made. */
#pragma once
#include "cuda_ctx/memory.h"

struct weft_gpu_array {
    weft__memory *memory;
    weft_gpu_array *whole; /* for a view, the array that the memory is tied to */
    size_t offset, size;
};

/* What a piece of work does to an array. The span counts from the start of the array's memory. */
typedef struct weft__access {
    weft_gpu_array *array;
    weft__span span;
} weft__access;

static inline weft__access weft__array_access(weft_gpu_array *array, size_t offset, size_t size,
                                              bool write) {
    return (weft__access){array, {array->offset + offset, array->offset + offset + size, write}};
}

static inline weft__cu_address weft__access_address(const weft__access *access) {
    return access->array->memory->address + access->span.begin;
}
