/* Sharing the GPU with a host's own CUDA calls and with other libraries. A stream here is a
 * CUstream or a cudaStream_t of a device's primary context, and NULL is the default one. A call
 * that needs a stream on which the host is capturing a graph gives WEFT_EINVAL, and leaves the
 * capture intact. */
#pragma once
#include <weft/gpu.h>

/* ---- The host's own calls. ---- */

/* Begins a span in which this task may queue work of its own on these arrays, each of which sets
 * read or write, and gives their device addresses. The task is pinned, its context is current, and
 * its stream is ordered after the arrays' earlier work. A free is put off, and a shutdown refused.
 * Spans do not nest. Inside a recording, what the host queues becomes part of the graph.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_acquire(const weft_gpu_arg *arrays, size_t count, void **addresses);

/* Ends the span, as the task's end and weft_state_restore do too. Later work on the arrays follows
 * what was queued.
 * Only inside a span; may wait and collect. */
WEFT_API int weft_gpu_release(void);

typedef enum weft_gpu_handle_kind {
    WEFT_GPU_HANDLE_CONTEXT, /* CUcontext */
    WEFT_GPU_HANDLE_STREAM,  /* CUstream */
    WEFT_GPU_HANDLE_CUBLAS,  /* cublasHandle_t, set to that stream; each span starts with default
                                modes */
} weft_gpu_handle_kind;

/* One of the task's handles, which is lent until the span ends.
 * Only inside a span; may wait and collect. */
WEFT_API int weft_gpu_handle(weft_gpu_handle_kind kind, void **handle);

/* Has this task queue its work on the host's stream, after what it has queued so far. The stream
 * must last until it is disowned, the task ends or Weft shuts down.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_stream_adopt(void *stream);

/* Goes back to the task's own stream, after all that is queued on the adopted one.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_stream_disown(void);

/* ---- DLPack 1. ---- */

struct DLManagedTensorVersioned;

/* DLPack's codes. Its others pass through as they are. */
enum {
    WEFT_GPU_TYPE_INT = 0,
    WEFT_GPU_TYPE_UINT = 1,
    WEFT_GPU_TYPE_FLOAT = 2,
    WEFT_GPU_TYPE_BFLOAT = 4,
    WEFT_GPU_TYPE_COMPLEX = 5,
    WEFT_GPU_TYPE_BOOL = 6,
};

/* How a tensor lies in an array's bytes, starting at the first. */
typedef struct weft_gpu_layout {
    size_t size;    /* set by the caller to sizeof(weft_gpu_layout) */
    int type, bits; /* of an element, which is whole bytes */
    int dimensions;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL is row-major with no gaps */
    bool read_only;
} weft_gpu_layout;

/* Lends an array, with no copy, to a library that will use it on that stream, which is ordered
 * after the array's work. The receiver calls the tensor's deleter, from any thread, while the
 * stream still exists. Until then the array is kept, a free is put off, and a shutdown refused.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_export(struct DLManagedTensorVersioned **tensor, weft_gpu_array *array,
                             const weft_gpu_layout *layout, void *stream);

/* Makes an array of another library's tensor, with no copy, ordered after what is queued on that
 * stream. If it succeeds Weft owns the tensor, and deletes it once the array is freed or collected
 * and its work is done: in the call that lets go of a freed one, or else as a finalizer. layout may
 * be NULL; its pointers last as long as the tensor. The array reaches from the first element to the
 * last, and fills, uploads and copies leave any gaps between the elements alone.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_import(weft_gpu_array **array, struct DLManagedTensorVersioned *tensor,
                             void *stream, weft_gpu_layout *layout);
