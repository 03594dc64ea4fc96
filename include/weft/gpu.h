/* The GPU. Each task has a stream of its own, which follows the task between threads. Calls queue
 * work on that stream and return. Any call may wait to open a device, load a kernel or free memory,
 * but only the calls that say so wait for the work itself. Waits suspend only the task, and ignore
 * cancellation. Weft tracks the reads and writes of each array, so tasks share arrays without CUDA
 * events. After a shutdown, older arrays, kernels and graphs give WEFT_ECLOSED. */
#pragma once
#include <weft/api.h>

/* ---- Devices. ---- */

/* Whether the task's device works; the first call opens it. It never crashes or prints. After
 * false, weft_last_error() gives the reason.
 * Any thread; may wait and collect. */
WEFT_API bool weft_gpu_available(void);

/* How many devices the driver shows. It opens none of them. With no driver or no device, it gives
 * WEFT_ENOGPU and a count of 0.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_count(int *count);

enum { WEFT_GPU_DEFAULT = -1 }; /* the "gpu_device" setting */

/* Opens that device, counting from 0, and sends this task's later work there. The task's loops,
 * jobs and new tasks inherit the device.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_select(int device);

typedef struct weft_gpu_info {
    size_t size; /* set by the caller to sizeof(weft_gpu_info) */
    char name[128];
    size_t memory;
    size_t block_shared_memory; /* the most that one block may ask for */
    int multiprocessors;
    int capability; /* 90 for 9.0 */
    int device;
} weft_gpu_info;

/* Fills in *info for the task's device. Any thread; may wait and collect. */
WEFT_API int weft_gpu_describe(weft_gpu_info *info);

/* Waits for all work queued on any device by this task, its finished loops and its joined jobs.
 * Whatever those kernels printed has then been written to stdout.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_sync(void);

/* ---- Arrays: collected objects that own device memory. Sizes and offsets are in bytes. ---- */

typedef struct weft_gpu_array weft_gpu_array;

/* An array on the task's device, not zeroed. Any thread; may wait and collect. */
WEFT_API int weft_gpu_array_new(weft_gpu_array **array, size_t size);

/* An array in pinned host memory, which every device can use, and can copy without waiting. It is
 * slow to make and to free, and counts towards heap_limit.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_array_new_pinned(weft_gpu_array **array, size_t size);

/* Waits for the work queued on a pinned array, and gives the address of its bytes. The host may use
 * the bytes until more work is queued on them. A pointer to any of them keeps the array alive.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_array_data(weft_gpu_array *array, void **data);

/* A view of a range of an array, which keeps the array alive. Work on views that do not overlap is
 * not ordered.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_array_view(weft_gpu_array **view, weft_gpu_array *array, size_t offset,
                                 size_t size);

/* The array's size, or 0 for NULL. Any thread; never waits or collects. */
WEFT_API size_t weft_gpu_array_size(const weft_gpu_array *array);

/* The array's device, or -1 if it is pinned. Any thread; never waits or collects. */
WEFT_API int weft_gpu_array_device(const weft_gpu_array *array, int *device);

/* Frees the array's memory early, after the work already queued on it. Later use is an error, also
 * through a view or a graph. A view cannot be freed, and NULL is ignored. For a pinned or imported
 * array, the call waits for that work.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_array_free(weft_gpu_array *array);

/* source may be reused as soon as this returns. Any thread; may wait and collect. */
WEFT_API int weft_gpu_upload(weft_gpu_array *array, const void *source, size_t size);

/* Waits until the data has arrived. Any thread; may wait and collect. */
WEFT_API int weft_gpu_download(void *destination, weft_gpu_array *array, size_t size);

/* Copies between arrays of equal size that do not overlap. They may be on any devices, unless one
 * is pinned: the other must then be pinned too, or on the task's device.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_copy(weft_gpu_array *to, weft_gpu_array *from);

/* Sets every element to the value, which is 1, 2 or 4 bytes long.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_fill(weft_gpu_array *array, const void *value, size_t value_size);

/* ---- Kernels. ---- */

typedef struct weft_gpu_kernel weft_gpu_kernel; /* for all devices; never freed by the caller */

/* The extern "C" kernel of that name in CUDA C source. Each source is compiled once, or again if a
 * header that it includes has changed, and loaded at its first use in each context.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_kernel_get(const weft_gpu_kernel **kernel, const char *source,
                                 const char *name);

/* The kernel of that name in PTX text, a cubin or a fatbin, which is copied. This needs only the
 * driver.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_kernel_load(const weft_gpu_kernel **kernel, const void *image, size_t size,
                                  const char *name);

/* The block size that fills the device best. shared_memory, if any, gives the dynamic shared memory
 * that a block size needs; it is called on this task, once for each possible size.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_occupancy(const weft_gpu_kernel *kernel,
                                size_t (*shared_memory)(int block_size), unsigned *block_size);

typedef struct weft_gpu_shape {
    unsigned grid[3], block[3]; /* 0 counts as 1 */
    size_t shared_memory;
} weft_gpu_shape;

/* A kernel's argument. Set exactly one field. An array is passed as its device address. */
typedef struct weft_gpu_arg {
    weft_gpu_array *read;
    weft_gpu_array *write; /* it may be read too */
    const void *value;     /* points at a value of the parameter's type */
} weft_gpu_arg;

enum { WEFT_GPU_MAX_ARGS = 64 };

/* Queues a kernel. The values are copied, and the arrays are kept alive until the kernel has run.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_launch(const weft_gpu_kernel *kernel, const weft_gpu_shape *shape,
                             const weft_gpu_arg *args, size_t count);

typedef struct weft_gpu_launch_options {
    size_t size; /* sizeof(weft_gpu_launch_options); a field left zero takes its default */
    /* For each argument, the size of its value or 0. With CUDA 12.4 or later, a size that differs
     * from the parameter's gives WEFT_EINVAL. */
    const size_t *value_sizes;
    /* The blocks in a thread block cluster, on each axis, where 0 counts as 1. They must divide the
     * grid. Clusters give WEFT_ENOTSUP below a capability of 90. */
    unsigned cluster[3];
    /* Nonzero: all blocks run at the same time, so they may wait for each other. WEFT_EINVAL if the
     * device cannot hold them all. It holds at least one block on each multiprocessor. */
    unsigned cooperative;
} weft_gpu_launch_options;

/* weft_gpu_launch with options. Any thread; may wait and collect. */
WEFT_API int weft_gpu_launch_with(const weft_gpu_kernel *kernel, const weft_gpu_shape *shape,
                                  const weft_gpu_arg *args, size_t count,
                                  const weft_gpu_launch_options *options);

/* ---- cuBLAS. ---- */

/* The type of a product's elements. Sums are made in float, or for doubles in double. */
typedef enum weft_gpu_precision {
    WEFT_GPU_FLOAT,
    WEFT_GPU_HALF,   /* IEEE 754 binary16 */
    WEFT_GPU_BFLOAT, /* bfloat16 */
    WEFT_GPU_DOUBLE,
} weft_gpu_precision;

/* A row-major matrix, or a batch of them. Distances are in elements. */
typedef struct weft_gpu_matrix {
    weft_gpu_array *array;
    size_t offset;       /* of its first element */
    size_t row_stride;   /* between rows as they are stored; 0 if they have no gaps */
    size_t batch_stride; /* between the matrices of a batch; 0 shares one input among all */
    bool transposed;     /* inputs only: use the transpose of what is stored */
} weft_gpu_matrix;

/* c (m x n) = alpha * a (m x k) * b (k x n) + beta * c */
typedef struct weft_gpu_product {
    size_t size; /* sizeof(weft_gpu_product) */
    weft_gpu_matrix a, b, c;
    int m, n, k;
    int batch; /* 0 counts as 1 */
    float alpha, beta;
    bool tf32; /* allows the tensor cores to round float inputs */
    /* If not NULL, an alpha and a beta in double precision, in place of those above. They are in
     * host memory, and are copied. */
    const double *alpha_and_beta;
    weft_gpu_precision precision;
    unsigned float_result; /* nonzero: c has floats, although a and b have halves or bfloats */
} weft_gpu_product;

/* Queues the product. WEFT_EINVAL if c overlaps a or b. Any thread; may wait and collect. */
WEFT_API int weft_gpu_gemm(const weft_gpu_product *product);

/* ---- Graphs. ---- */

typedef struct weft_gpu_graph weft_gpu_graph; /* collected; keeps its arrays alive */

/* Records the launches, fills, copies and products that record makes on this task and in its loops
 * and jobs, without running them. A nonzero result from record is returned, and makes no graph.
 * Uploads, downloads, waits and other graphs give WEFT_EINVAL inside record. An exception that
 * leaves record ends the process with a report, and no longjmp may leave it.
 * Any thread; may wait and collect. */
WEFT_API int weft_gpu_graph_new(weft_gpu_graph **graph, int (*record)(void *arg), void *arg);

/* Queues what was recorded. Any thread; may wait and collect. */
WEFT_API int weft_gpu_graph_launch(weft_gpu_graph *graph);
