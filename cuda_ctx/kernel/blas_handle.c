/* cuBLAS handles. A stream has one for Weft's products and another to lend to the host, so no mode
 * that the host sets can change Weft's results. Handles are kept until a shutdown, because
 * destroying one waits for the whole device and invalidates every capture.
 *
 * Weft gives cuBLAS its workspace, of one size for each device. cuBLAS then allocates nothing
 * inside a graph, and picks the same algorithm, with the same rounding, on every stream. */
#include "cuda_ctx/kernel/blas_handle.h"
#include "cuda_ctx/array/array.h"
#include "cuda_ctx/memory/pool.h"
#include "sched/mutator.h"
#include <weft/error.h>

int weft__blas_check(weft__cu_result result, const char *doing) {
    if (!result) return 0;
    return weft_fail(result == WEFT__CU_BLAS_ALLOC_FAILED    ? WEFT_ENOMEM
                     : result == WEFT__CU_BLAS_NOT_SUPPORTED ? WEFT_ENOTSUP
                                                             : WEFT_EGPU,
                     "%s: %s (cuBLAS error %u)", doing, weft__cu.cublasGetStatusString(result),
                     result);
}

/* ---- Handles. ---- */

typedef struct creation {
    weft__context *context;
    weft__cu_blas *handle;
    int *modes; /* if not NULL, receives the new handle's modes */
} creation;

static int create_handle(void *arg) {
    const creation *self = arg;
    weft__cu_blas blas;
    int error = weft__blas_check(weft__cu.cublasCreate_v2(&blas), "starting cuBLAS");
    if (error) return error;
    *self->handle = blas;
    for (int index = 0; self->modes && index < WEFT__CU_BLAS_MODES; index++)
        if (weft__cu_blas_modes[index].get)
            weft__cu_blas_modes[index].get(blas, &self->modes[index]);
    return 0;
}

static int attempt_handle(void *self) {
    return weft__context_run_blocking(((creation *)self)->context, create_handle, self);
}

static int need_handle(creation wanted) {
    int error = weft__cu_require(WEFT__CU_BLAS);
    if (error || *wanted.handle) return error;
    return weft__pool_retry(wanted.context->device, attempt_handle, &wanted);
}

static int reset_modes(void *arg) {
    const weft__stream *stream = arg;
    for (int index = 0; index < WEFT__CU_BLAS_MODES; index++)
        if (weft__cu_blas_modes[index].set)
            weft__cu_blas_modes[index].set(stream->lent_blas, stream->lent_modes[index]);
    if (weft__cu_blas_set_bit_count_pointer)
        weft__cu_blas_set_bit_count_pointer(stream->lent_blas, NULL);
    return 0;
}

/* Setting the stream resets the workspace, so it comes first. */
int weft__blas_set_stream(weft__cu_stream stream, void *setup) {
    const weft__blas_setup *self = setup;
    weft__cu_result result = weft__cu.cublasSetStream_v2(self->handle, stream);
    if (!result)
        result = weft__cu.cublasSetWorkspace_v2(self->handle, (void *)self->workspace,
                                                self->workspace_size);
    return weft__blas_check(result, "setting up cuBLAS");
}

/* ---- Workspaces. ----
 *
 * Outside a graph, cuBLAS uses the stream's private workspace, which lasts until the task ends. A
 * graph may be launched on any stream, so its workspace is an array, which is ordered like the
 * graph's other arrays. */

static int use_streams_workspace(weft__blas_setup *setup, weft__gpu_queue *queue) {
    weft__stream *stream = queue->stream;
    queue->has_workspace = true;
    int error = stream->workspace ? 0 : weft__pool_allocate_workspace(stream);
    setup->workspace = stream->workspace;
    setup->workspace_size = stream->context->device->workspace_size;
    return error;
}

static int use_array(weft__blas_setup *setup, weft_gpu_array **array, weft__stream *stream) {
    setup->workspace_size = stream->context->device->workspace_size;
    weft__memory pattern = {.kind = &weft__pooled_memory, .size = setup->workspace_size};
    int error = *array ? 0 : weft__array_new(array, &pattern, stream);
    if (error) return error;
    setup->access = weft__array_access(*array, 0, pattern.size, true);
    setup->workspace = weft__access_address(&setup->access);
    return 0;
}

int weft__blas_prepare(weft__blas_setup *setup, weft__gpu_queue *queue) {
    weft__stream *stream = queue->stream;
    weft__recording *recording = queue->recording;
    int error = need_handle((creation){stream->context, &stream->blas});
    if (error) return error;
    setup->handle = stream->blas;
    if (!recording) return use_streams_workspace(setup, queue);
    weft__guard_lock(&recording->mutex);
    error = use_array(setup, &recording->workspace, stream);
    weft__guard_unlock(&recording->mutex);
    return error;
}

/* In a recording, the host's cuBLAS calls are not made under the recording's mutex, so their
 * kernels may interleave with another task's. Each task therefore gets a workspace of its own. */
int weft__blas_lend(void **handle, weft__gpu_queue *queue, bool resets) {
    weft__stream *stream = queue->stream;
    int error = need_handle((creation){stream->context, &stream->lent_blas, stream->lent_modes});
    if (!error && resets) error = weft__context_run(stream->context, reset_modes, stream);
    if (error) return error;
    weft__blas_setup setup = {stream->lent_blas};
    weft_gpu_array *workspace = queue->lent_workspace;
    error = queue->recording ? use_array(&setup, &workspace, stream)
                             : use_streams_workspace(&setup, queue);
    if (!error)
        error = weft__gpu_queue_submit(queue, &(weft__work){&setup.access, queue->recording ? 1 : 0,
                                                            weft__blas_set_stream, &setup});
    if (error) return error;
    queue->lent_workspace = workspace;
    *handle = setup.handle;
    return 0;
}
