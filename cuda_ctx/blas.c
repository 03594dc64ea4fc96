/* Matrix products through cuBLAS, which is loaded at the first one. Each stream has a handle.
 *
 * cuBLAS gets its workspace from Weft, always of one size: it then allocates nothing inside a
 * graph, and picks the same algorithm, with the same rounding, on every stream. */
#include "cuda_ctx/blas.h"
#include "base/options.h"
#include "cuda_ctx/pool.h"
#include <limits.h>
#include <weft/error.h>

enum { WORKSPACE_SIZE = 4 << 20 };
enum { A, B, C, WORKSPACE };

/* How a matrix lies in its memory, in bytes. The extent is from its first row to its last's end. */
typedef struct area {
    const weft__memory *memory;
    size_t width, row_stride, extent, batch_stride;
} area;

typedef struct multiplication {
    const weft_gpu_product *product;
    int batch;
    weft__access accesses[WORKSPACE + 1];
    int row_strides[C + 1];
    area areas[C + 1];
    weft__cu_blas blas;
    weft__cu_address workspace;
} multiplication;

static int check_blas(weft__cu_result result, const char *doing) {
    if (!result) return 0;
    return weft_fail(result == WEFT__CU_BLAS_ALLOC_FAILED ? WEFT_ENOMEM : WEFT_EGPU,
                     "%s: %s (cuBLAS error %u)", doing, weft__cu.cublasGetStatusString(result),
                     result);
}

static int create_handle(void *stream) {
    weft__cu_blas blas;
    int error = check_blas(weft__cu.cublasCreate_v2(&blas), "starting cuBLAS");
    if (!error) ((weft__stream *)stream)->blas = blas;
    return error;
}

static int attempt_handle(void *stream) {
    return weft__context_run_blocking(((weft__stream *)stream)->context, create_handle, stream);
}

static int equip(weft__queue *queue, multiplication *job) {
    weft__stream *stream = queue->stream;
    weft__recording *recording = queue->recording;
    int error = weft__cu_require(WEFT__CU_BLAS);
    if (!error && !stream->blas)
        error = weft__pool_retry(stream->context->device, attempt_handle, stream);
    if (error) return error;
    job->blas = stream->blas;
    if (!recording) {
        if (!stream->workspace)
            error = weft__pool_take_private(&stream->workspace, WORKSPACE_SIZE, stream);
        job->workspace = stream->workspace;
        return error;
    }
    weft__memory pattern = {.source = &weft__pooled, .size = WORKSPACE_SIZE};
    if (!recording->workspace) error = weft__array_new(&recording->workspace, &pattern, stream);
    if (error) return error;
    job->accesses[WORKSPACE] = weft__array_access(recording->workspace, 0, WORKSPACE_SIZE, true);
    job->workspace = weft__access_address(&job->accesses[WORKSPACE]);
    return 0;
}

/* Checks that a matrix of the given shape, as the product sees it, lies inside its array. */
static int take_matrix(multiplication *job, int which, const weft_gpu_matrix *matrix, int rows,
                       int columns) {
    char name = "abc"[which];
    weft_gpu_array *array = matrix->array;
    if (!array) return weft_fail(WEFT_EINVAL, "matrix %c has no array", name);
    if (!weft__array_is_aligned(array, sizeof(float)))
        return weft_fail(WEFT_EINVAL, "matrix %c is in an array that is not aligned for floats",
                         name);
    size_t height = (size_t)(matrix->transposed ? columns : rows);
    size_t width = (size_t)(matrix->transposed ? rows : columns);
    size_t stride = matrix->row_stride ? matrix->row_stride : width;
    if (stride < width || stride > INT_MAX)
        return weft_fail(WEFT_EINVAL, "matrix %c has rows of %zu, but a row_stride of %zu", name,
                         width, stride);
    size_t count, extent = (height - 1) * stride + width, room = array->size / sizeof(float);
    if (__builtin_mul_overflow((size_t)job->batch - 1, matrix->batch_stride, &count) ||
        __builtin_add_overflow(count, extent, &count) || matrix->offset > room ||
        count > room - matrix->offset)
        return weft_fail(WEFT_EINVAL, "matrix %c reaches past the %zu floats of its array", name,
                         room);
    job->row_strides[which] = (int)stride;
    job->areas[which] = (area){array->memory, width * sizeof(float), stride * sizeof(float),
                               extent * sizeof(float), matrix->batch_stride * sizeof(float)};
    job->accesses[which] = weft__array_access(array, matrix->offset * sizeof(float),
                                              count * sizeof(float), which == C);
    return 0;
}

/* Whether the first row of the matrix that starts later meets any row of the other. */
static bool meet(const area *one, size_t one_at, const area *other, size_t other_at) {
    if (one_at < other_at) return meet(other, other_at, one, one_at);
    if (one_at - other_at >= other->extent) return false;
    size_t column = (one_at - other_at) % other->row_stride;
    return column < other->width || column + one->width > other->row_stride;
}

/* Matrices may lie in each other's gaps. Comparing each of one batch with the first of the other
 * finds every overlap of those that have the same strides, or no gaps. */
static bool overlaps_result(const multiplication *job, int which) {
    const area *own = &job->areas[which], *c = &job->areas[C];
    weft__span at = job->accesses[which].span, c_at = job->accesses[C].span;
    if (own->memory != c->memory || at.begin >= c_at.end || c_at.begin >= at.end) return false;
    for (size_t each = which == C; each < (size_t)job->batch; each++)
        if (meet(own, at.begin + each * own->batch_stride, c, c_at.begin) ||
            meet(own, at.begin, c, c_at.begin + each * c->batch_stride))
            return true;
    return false;
}

static int check_overlaps(const multiplication *job) {
    for (int which = A; which < C; which++)
        if (overlaps_result(job, which))
            return weft_fail(WEFT_EINVAL, "matrix c overlaps matrix %c", "ab"[which]);
    if (job->areas[C].batch_stride >= job->areas[C].extent || !overlaps_result(job, C)) return 0;
    return weft_fail(WEFT_EINVAL, "with a batch_stride of %zu, the matrices of c overlap",
                     job->product->c.batch_stride);
}

static int take_product(multiplication *job, const weft_gpu_product *product) {
    int m = product->m, n = product->n, k = product->k;
    if (m < 1 || n < 1 || k < 1 || product->batch < 0)
        return weft_fail(WEFT_EINVAL, "a product cannot have m %d, n %d, k %d and a batch of %d", m,
                         n, k, product->batch);
    if (product->c.transposed) return weft_fail(WEFT_EINVAL, "matrix c cannot be transposed");
    if (product->batch > 1 && !product->c.batch_stride)
        return weft_fail(WEFT_EINVAL, "matrix c needs a batch_stride in a batch");
    job->product = product;
    job->batch = product->batch ? product->batch : 1;
    int error = take_matrix(job, A, &product->a, m, k);
    if (!error) error = take_matrix(job, B, &product->b, k, n);
    if (!error) error = take_matrix(job, C, &product->c, m, n);
    return error ? error : check_overlaps(job);
}

/* cuBLAS is column-major, and so sees each matrix transposed: it is asked for c' = b' a'. */
static weft__cu_result multiply(const multiplication *job) {
    const weft_gpu_product *product = job->product;
    const void *a = (void *)weft__access_address(&job->accesses[A]);
    const void *b = (void *)weft__access_address(&job->accesses[B]);
    void *c = (void *)weft__access_address(&job->accesses[C]);
    const int *strides = job->row_strides;
    unsigned type = WEFT__CU_BLAS_FLOAT;
    unsigned compute = product->tf32 ? WEFT__CU_BLAS_COMPUTE_TF32 : WEFT__CU_BLAS_COMPUTE_FLOAT;
    if (job->batch == 1)
        return weft__cu.cublasGemmEx(job->blas, product->b.transposed, product->a.transposed,
                                     product->n, product->m, product->k, &product->alpha, b, type,
                                     strides[B], a, type, strides[A], &product->beta, c, type,
                                     strides[C], compute, WEFT__CU_BLAS_ANY_ALGORITHM);
    return weft__cu.cublasGemmStridedBatchedEx(
        job->blas, product->b.transposed, product->a.transposed, product->n, product->m, product->k,
        &product->alpha, b, type, strides[B], (long long)product->b.batch_stride, a, type,
        strides[A], (long long)product->a.batch_stride, &product->beta, c, type, strides[C],
        (long long)product->c.batch_stride, job->batch, compute, WEFT__CU_BLAS_ANY_ALGORITHM);
}

/* Setting the stream resets the workspace, so it comes first. */
static int aim_handle(weft__cu_stream stream, void *arg) {
    const multiplication *job = arg;
    weft__cu_result result = weft__cu.cublasSetStream_v2(job->blas, stream);
    if (!result)
        result = weft__cu.cublasSetWorkspace_v2(job->blas, (void *)job->workspace, WORKSPACE_SIZE);
    return check_blas(result, "setting up cuBLAS");
}

static int issue_product(weft__cu_stream stream, void *job) {
    int error = aim_handle(stream, job);
    return error ? error : check_blas(multiply(job), "multiplying matrices");
}

static int submit_product(weft__queue *queue, const weft_gpu_product *given) {
    if (!given) return weft_fail(WEFT_EINVAL, "it needs a product");
    weft_gpu_product product = {0};
    multiplication job = {0};
    size_t count = queue->recording ? WORKSPACE + 1 : C + 1;
    int error = weft__options_read(&product, sizeof product, given, "weft_gpu_product");
    if (!error) error = take_product(&job, &product);
    if (!error) error = equip(queue, &job);
    if (error) return error;
    return weft__queue_submit(queue,
                              &(weft__work){job.accesses, count, issue_product, &job, "gemm"});
}

int weft_gpu_gemm(const weft_gpu_product *product) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    return weft__queue_leave(queue, __func__, queue ? submit_product(queue, product) : error);
}

int weft__blas_lend(void **handle, weft__queue *queue) {
    multiplication job;
    weft__work work = {&job.accesses[WORKSPACE], queue->recording ? 1 : 0, aim_handle, &job};
    int error = equip(queue, &job);
    if (!error) error = weft__queue_submit(queue, &work);
    if (!error) *handle = job.blas;
    return error;
}
