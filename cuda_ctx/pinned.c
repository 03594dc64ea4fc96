/* Arrays in pinned host memory. With unified addressing a device knows it by the host's address.
 * The driver does not order its free, so that waits for the array's work. */
#include "base/pages.h"
#include "cuda_ctx/pool.h"
#include "cuda_ctx/queue.h"
#include <weft/error.h>
#include <weft/gc.h>

static int pin(void *arg) {
    weft__memory *memory = arg;
    weft__cu_result result =
        weft__cu.cuMemHostAlloc(&memory->origin, memory->size ? memory->size : 1,
                                WEFT__CU_HOST_PORTABLE | WEFT__CU_HOST_MAPPED);
    memory->address = (uintptr_t)memory->origin;
    weft__gpu_counts.allocations++;
    return weft__cu_check(result, "pinning host memory");
}

static int attempt_to_pin(void *memory) {
    return weft__context_run_blocking(((weft__memory *)memory)->resource.context, pin, memory);
}

static int take(weft__memory *memory, weft__stream *stream) {
    size_t most = weft__physical_memory();
    if (memory->size > most)
        return weft_fail(WEFT_ENOMEM, "%zu bytes are more than the host's %zu", memory->size, most);
    weft__device *device = stream->context->device;
    memory->resource.context = device->primary;
    int error = weft__pool_retry(device, attempt_to_pin, memory);
    if (!error) weft_gc_count_outside((ptrdiff_t)memory->size);
    return error;
}

static int unpin(void *arg) {
    weft__memory *memory = arg;
    weft__cu.cuMemFreeHost(memory->origin);
    weft_gc_count_outside(-(ptrdiff_t)memory->size);
    return 0;
}

static void retire(weft__memory *memory) {
    weft__memory_await(memory);
    weft__context_run_blocking(memory->resource.context, unpin, memory);
}

static void free_at_shutdown(weft__resource *resource) {
    unpin(weft__container(resource, weft__memory, resource));
}

int weft_gpu_array_new_pinned(weft_gpu_array **array, size_t size) {
    static const weft__memory_source source = {take, retire, free_at_shutdown};
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    weft__memory pattern = {.source = &source, .size = size, .device = WEFT__ON_HOST};
    if (queue) error = weft__array_new(array, &pattern, queue->stream);
    return weft__queue_leave(queue, __func__, error);
}

static int find_data(weft__queue *queue, void **data, weft_gpu_array *array) {
    if (!data || !array || array->memory->device != WEFT__ON_HOST)
        return weft_fail(WEFT_EINVAL, "it needs a place and a pinned array");
    weft__access access = weft__array_access(array, 0, array->size, true);
    int error = weft__queue_await(queue, &access);
    if (!error) *data = (void *)weft__access_address(&access);
    return error;
}

int weft_gpu_array_data(weft_gpu_array *array, void **data) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    return weft__queue_leave(queue, __func__, queue ? find_data(queue, data, array) : error);
}
