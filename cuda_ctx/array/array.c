/* Making, viewing and freeing arrays. */
#include "cuda_ctx/memory/access.h"
#include "cuda_ctx/memory/pool.h"
#include "cuda_ctx/queue/queue.h"
#include "gc/heap/type.h"
#include <weft/error.h>

int weft__array_new(weft_gpu_array **made, const weft__memory *pattern, weft__stream *stream) {
    if (!made) return weft_fail(WEFT_EINVAL, "it needs a place for the array");
    weft_gpu_array *array = weft_gc_alloc_typed(WEFT__GPU_TYPE, sizeof *array);
    if (!array) return WEFT_ENOMEM;
    array->size = pattern->size;
    int error = weft__memory_new(&array->memory, array, pattern, stream);
    if (!error) *made = array;
    return error;
}

int weft_gpu_array_new(weft_gpu_array **array, size_t size) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    weft__memory pattern = {.source = &weft__pooled, .size = size};
    if (queue) error = weft__array_new(array, &pattern, queue->stream);
    return weft__queue_leave(queue, __func__, error);
}

static int make_view(weft_gpu_array **made, weft_gpu_array *array, size_t offset, size_t size) {
    if (!made || !array) return weft_fail(WEFT_EINVAL, "it needs a place and an array");
    if (offset > array->size || size > array->size - offset)
        return weft_fail(WEFT_EINVAL, "a view of %zu bytes at %zu does not fit in an array of %zu",
                         size, offset, array->size);
    int error = weft__memory_check(array->memory);
    if (error) return error;
    weft_gpu_array *view = weft_gc_alloc_typed(WEFT__GPU_TYPE, sizeof *view);
    if (!view) return WEFT_ENOMEM;
    *view = (weft_gpu_array){array->memory, array->whole ? array->whole : array,
                             array->offset + offset, size};
    *made = view;
    return 0;
}

int weft_gpu_array_view(weft_gpu_array **view, weft_gpu_array *array, size_t offset, size_t size) {
    int error;
    weft__queue *queue = weft__queue_enter_bare(&error);
    return weft__queue_leave(queue, __func__, queue ? make_view(view, array, offset, size) : error);
}

size_t weft_gpu_array_size(const weft_gpu_array *array) { return array ? array->size : 0; }

int weft_gpu_array_device(const weft_gpu_array *array, int *device) {
    if (!array || !device)
        return weft_fail(WEFT_EINVAL, "weft_gpu_array_device needs an array and a place");
    *device = array->memory->device;
    return 0;
}

int weft_gpu_array_free(weft_gpu_array *array) {
    if (!array) return 0;
    int error;
    weft__queue *queue = weft__queue_enter_bare(&error);
    if (queue)
        error = array->whole ? weft_fail(WEFT_EINVAL, "a view cannot be freed, only its array")
                             : weft__memory_free(array->memory);
    weft_gc_keep_alive(array);
    return weft__queue_leave(queue, __func__, error);
}
