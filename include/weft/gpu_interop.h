/* Sharing the GPU with a host's own CUDA calls and with other libraries. A stream here is a
 * CUstream or a cudaStream_t of a device's primary context, and NULL is the default one. A call
 * that needs a stream on which the host is capturing a graph gives WEFT_EINVAL, and leaves the
 * capture intact. */
#pragma once
#include <weft/gpu.h>

/* ---- The host's own calls. ---- */

/* Lets this task queue its own CUDA work on these arrays until weft_gpu_release, and gives their
 * device addresses. Each element of arrays sets read or write. Meanwhile the task is pinned, its
 * context is current, and its stream is ordered after the arrays' earlier work; freeing one of the
 * arrays is deferred, and a shutdown gives WEFT_EBUSY. Calls do not nest. During a recording, the
 * host's work becomes part of the graph.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_acquire(const weft_gpu_arg *arrays, size_t count, void **addresses);

/* Ends weft_gpu_acquire, as the task's end and weft_state_restore also do. Later work on the arrays
 * is ordered after the work that the host queued.
 * Only between weft_gpu_acquire and weft_gpu_release; may wait and collect. */
WEFT_API int weft_gpu_release(void);

typedef enum weft_gpu_handle_kind {
    WEFT_GPU_HANDLE_CONTEXT, /* CUcontext */
    WEFT_GPU_HANDLE_STREAM,  /* CUstream */
    WEFT_GPU_HANDLE_CUBLAS,  /* cublasHandle_t, set to that stream; weft_gpu_acquire resets its
                                modes */
} weft_gpu_handle_kind;

/* One of the task's CUDA handles, valid until weft_gpu_release.
 * Only between weft_gpu_acquire and weft_gpu_release; may wait and collect. */
WEFT_API int weft_gpu_handle(weft_gpu_handle_kind kind, void **handle);

/* Makes this task queue its work on the host's stream, after what it has queued so far. The stream
 * must last until it is disowned, the task ends or Weft shuts down.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_stream_adopt(void *stream);

/* Goes back to the task's own stream, after all that is queued on the adopted one.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_stream_disown(void);

/* ---- DLPack 1. ---- */

struct DLManagedTensorVersioned;

/* DLPack's type codes. Codes that are not listed here pass through unchanged. */
enum {
    WEFT_GPU_TYPE_INT = 0,
    WEFT_GPU_TYPE_UINT = 1,
    WEFT_GPU_TYPE_FLOAT = 2,
    WEFT_GPU_TYPE_BFLOAT = 4,
    WEFT_GPU_TYPE_COMPLEX = 5,
    WEFT_GPU_TYPE_BOOL = 6,
};

/* The layout of a tensor that starts at an array's first byte. */
typedef struct weft_gpu_layout {
    size_t size;    /* set by the caller to sizeof(weft_gpu_layout) */
    int type, bits; /* of an element, which is whole bytes */
    int dimensions;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL is row-major with no gaps */
    bool read_only;
} weft_gpu_layout;

/* Lends an array, with no copy, to a library that will use it on that stream. The stream is ordered
 * after the array's queued work. The receiver calls the tensor's deleter, from any thread, while
 * the stream still exists. Until then the array stays alive, freeing it is deferred, and a shutdown
 * gives WEFT_EBUSY.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_export(struct DLManagedTensorVersioned **tensor, weft_gpu_array *array,
                             const weft_gpu_layout *layout, void *stream);

/* Wraps another library's tensor in an array, with no copy. The array's work is ordered after what
 * is queued on that stream. On success Weft owns the tensor, and deletes it once the array has been
 * freed or collected and its work is done. The deleter runs in weft_gpu_array_free, or in the later
 * call that completes a deferred free, or for a collected array as a finalizer.
 *
 * layout may be NULL; its pointers last as long as the tensor. The array covers the bytes from the
 * first element to the last, and fills, uploads and copies leave any gaps between the elements
 * alone.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_import(weft_gpu_array **array, struct DLManagedTensorVersioned *tensor,
                             void *stream, weft_gpu_layout *layout);
