/* Making, viewing and freeing arrays. An array is a small collected object that points to a
 * weft__memory. A view shares the memory of its array, and keeps that array alive.
 *
 * A pinned array is one large collected object: the array's record and then, from the next system
 * page, its bytes, which are registered with the driver. So a pointer to the bytes keeps the array
 * alive, as any interior pointer does. Unregistering is not ordered by streams, so it first waits
 * for the array's work. The collector does not reuse a dead array's pages until then. */
#include "cuda_ctx/array/array.h"
#include "base/os/pages.h"
#include "base/os/system.h"
#include "cuda_ctx/memory/pool.h"
#include "cuda_ctx/queue/queue.h"
#include "gc/heap/large.h"
#include "gc/heap/type.h"
#include <weft/error.h>
#include <weft/gc.h>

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
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    weft__memory pattern = {.kind = &weft__pooled_memory, .size = size};
    if (queue) error = weft__array_new(array, &pattern, queue->stream);
    return weft__gpu_queue_leave(queue, __func__, error);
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
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    return weft__gpu_queue_leave(queue, __func__,
                                 queue ? make_view(view, array, offset, size) : error);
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
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    if (queue)
        error = array->whole ? weft_fail(WEFT_EINVAL, "a view cannot be freed, only its array")
                             : weft__memory_free(array->memory);
    weft_gc_keep_alive(array);
    return weft__gpu_queue_leave(queue, __func__, error);
}

/* ---- Pinned arrays. ---- */

/* Rounds up to whole system pages, at least one, so that no two registrations share a page. */
static size_t registered_size(size_t size) {
    size_t page = weft__page_size();
    return size ? (size + page - 1) & -page : page;
}

/* memory->origin is the CPU's address of the bytes. On some devices the GPU's address differs. */
static int register_pages(void *arg) {
    weft__memory *memory = arg;
    weft__cu_result result =
        weft__cu.cuMemHostRegister(memory->origin, registered_size(memory->size),
                                   WEFT__CU_HOST_PORTABLE | WEFT__CU_HOST_MAPPED);
    if (!result &&
        (result = weft__cu.cuMemHostGetDevicePointer(&memory->address, memory->origin, 0)))
        weft__cu.cuMemHostUnregister(memory->origin);
    weft__gpu_counts.allocations++;
    return weft__cu_check(result, "pinning host memory");
}

static int attempt_to_register(void *memory) {
    return weft__context_run_blocking(((weft__memory *)memory)->resource.context, register_pages,
                                      memory);
}

static int allocate_pinned(weft__memory *memory, weft__stream *stream) {
    weft__device *device = stream->context->device;
    memory->resource.context = device->primary;
    return weft__pool_retry(device, attempt_to_register, memory);
}

static int unregister_pages(void *memory) {
    weft__cu.cuMemHostUnregister(((weft__memory *)memory)->origin);
    return 0;
}

/* After weft_gpu_array_free the collected object lives on, but needs only its record, so the pages
 * of its bytes are released. */
static void free_pinned(weft__memory *memory) {
    weft__memory_await(memory);
    weft__context_run_blocking(memory->resource.context, unregister_pages, memory);
    void *array = memory->cleaner.object;
    if (array) weft__large_truncate(array);
}

static void free_at_shutdown(weft__resource *resource) {
    unregister_pages(weft__container(resource, weft__memory, resource));
}

static int make_pinned_array(weft_gpu_array **made, size_t size, weft__stream *stream) {
    static const weft__memory_kind kind = {allocate_pinned, free_pinned, free_at_shutdown};
    size_t most = weft__physical_memory(), page = weft__page_size();
    if (!made) return weft_fail(WEFT_EINVAL, "it needs a place for the array");
    if (size > most)
        return weft_fail(WEFT_ENOMEM, "%zu bytes are more than the host's %zu", size, most);
    size_t whole = page + registered_size(size);
    weft_gpu_array *array =
        weft_gc_alloc_typed(WEFT__PINNED_TYPE, whole > WEFT__PAGE ? whole : WEFT__PAGE);
    if (!array) return WEFT_ENOMEM;
    array->size = size;
    weft__memory pattern = {.cleaner.keeps_pages = true,
                            .kind = &kind,
                            .origin = (void *)(((uintptr_t)(array + 1) + page - 1) & -page),
                            .size = size,
                            .device = WEFT__ON_HOST};
    int error = weft__memory_new(&array->memory, array, &pattern, stream);
    if (!error) *made = array;
    return error;
}

int weft_gpu_array_new_pinned(weft_gpu_array **array, size_t size) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (queue) error = make_pinned_array(array, size, queue->stream);
    return weft__gpu_queue_leave(queue, __func__, error);
}

static int find_data(weft__gpu_queue *queue, void **data, weft_gpu_array *array) {
    if (!data || !array || array->memory->device != WEFT__ON_HOST)
        return weft_fail(WEFT_EINVAL, "it needs a place and a pinned array");
    weft__access access = weft__array_access(array, 0, array->size, true);
    int error = weft__gpu_queue_await(queue, &access);
    if (!error) *data = weft__access_host_address(&access);
    return error;
}

int weft_gpu_array_data(weft_gpu_array *array, void **data) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? find_data(queue, data, array) : error);
}
