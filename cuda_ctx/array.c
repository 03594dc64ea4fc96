/* Making, viewing and freeing arrays. */
#include "cuda_ctx/array.h"
#include "cuda_ctx/queue.h"
#include <weft/error.h>
#include <weft/gc.h>

static int make_array(weft__queue *queue, weft_gpu_array **made, size_t size) {
    weft_gpu_array *array = weft_gc_alloc(sizeof *array);
    if (!array) return WEFT_ENOMEM;
    array->size = size;
    int error = weft__memory_new(&array->memory, array, size, queue->stream);
    if (!error) *made = array;
    return error;
}

int weft_gpu_array_new(weft_gpu_array **array, size_t size) {
    if (!array) return weft_fail(WEFT_EINVAL, "weft_gpu_array_new needs a place for the array");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    return queue ? weft__queue_leave(queue, make_array(queue, array, size)) : error;
}

static int make_view(weft_gpu_array **made, weft_gpu_array *array, size_t offset, size_t size) {
    if (offset > array->size || size > array->size - offset)
        return weft_fail(WEFT_EINVAL, "a view of %zu bytes at %zu does not fit in an array of %zu",
                         size, offset, array->size);
    int error = weft__memory_check(array->memory);
    if (error) return error;
    weft_gpu_array *view = weft_gc_alloc(sizeof *view);
    if (!view) return WEFT_ENOMEM;
    *view = (weft_gpu_array){array->memory, array->whole ? array->whole : array,
                             array->offset + offset, size};
    *made = view;
    return 0;
}

int weft_gpu_array_view(weft_gpu_array **view, weft_gpu_array *array, size_t offset, size_t size) {
    if (!view || !array)
        return weft_fail(WEFT_EINVAL, "weft_gpu_array_view needs an array and a place");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    return queue ? weft__queue_leave(queue, make_view(view, array, offset, size)) : error;
}

size_t weft_gpu_array_size(const weft_gpu_array *array) { return array ? array->size : 0; }

int weft_gpu_array_free(weft_gpu_array *array) {
    if (!array) return 0;
    if (array->whole) return weft_fail(WEFT_EINVAL, "a view cannot be freed, only its array");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return error;
    error = weft__memory_free(array->memory);
    weft_gc_keep_alive(array);
    return weft__queue_leave(queue, error);
}
