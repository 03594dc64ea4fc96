/* Matrix products through cuBLAS. Weft checks that each matrix lies inside its array, and that no
 * result overlaps an operand or another result. The overlap test is exact, because strided matrices
 * may lie in each other's gaps. The product is then submitted as work that accesses only the range
 * that each batch of matrices spans. */
#include "base/runtime/options.h"
#include "cuda_ctx/kernel/blas_handle.h"
#include <limits.h>
#include <string.h>
#include <weft/error.h>

enum { A, B, C, WORKSPACE };

typedef struct element {
    const char *plural;
    size_t size;
    unsigned blas_type;
} element;

static const element elements[] = {[WEFT_GPU_FLOAT] = {"floats", 4, WEFT__CU_BLAS_FLOAT},
                                   [WEFT_GPU_HALF] = {"halves", 2, WEFT__CU_BLAS_HALF},
                                   [WEFT_GPU_BFLOAT] = {"bfloats", 2, WEFT__CU_BLAS_BFLOAT},
                                   [WEFT_GPU_DOUBLE] = {"doubles", 8, WEFT__CU_BLAS_DOUBLE}};

static const element *element_of(const weft_gpu_product *product, int which) {
    return &elements[which == C && product->float_result ? WEFT_GPU_FLOAT : product->precision];
}

/* How a batch of matrices lies in memory, in bytes. The extent is from the start of a matrix's
 * first row to the end of its last. */
typedef struct area {
    size_t address, width, row_stride, extent, batch_stride;
} area;

typedef struct multiplication {
    const weft_gpu_product *product;
    int batch;
    weft__access accesses[WORKSPACE + 1];
    int row_strides[C + 1];
    area areas[C + 1];
    weft__blas_setup blas;
} multiplication;

/* Checks that a matrix of the given shape, as the product sees it, lies inside its array. */
static int set_matrix(multiplication *job, int which, const weft_gpu_matrix *matrix, int rows,
                      int columns) {
    char name = "abc"[which];
    const element *type = element_of(job->product, which);
    weft_gpu_array *array = matrix->array;
    if (!array) return weft_fail(WEFT_EINVAL, "matrix %c has no array", name);
    int error = weft__memory_check(array->memory); /* a freed array's address may be reused */
    if (error) return error;
    if (!weft__array_is_aligned(array, type->size))
        return weft_fail(WEFT_EINVAL, "matrix %c is in an array that is not aligned for %s", name,
                         type->plural);
    size_t height = (size_t)(matrix->transposed ? columns : rows);
    size_t width = (size_t)(matrix->transposed ? rows : columns);
    size_t stride = matrix->row_stride ? matrix->row_stride : width;
    if (stride < width || stride > INT_MAX)
        return weft_fail(WEFT_EINVAL, "matrix %c has rows of %zu, but a row_stride of %zu", name,
                         width, stride);
    size_t count, extent = (height - 1) * stride + width, room = array->size / type->size;
    if (__builtin_mul_overflow((size_t)job->batch - 1, matrix->batch_stride, &count) ||
        __builtin_add_overflow(count, extent, &count) || matrix->offset > room ||
        count > room - matrix->offset)
        return weft_fail(WEFT_EINVAL, "matrix %c reaches past the %zu %s of its array", name, room,
                         type->plural);
    job->row_strides[which] = (int)stride;
    job->accesses[which] =
        weft__array_access(array, matrix->offset * type->size, count * type->size, which == C);
    job->areas[which] =
        (area){weft__access_address(&job->accesses[which]), width * type->size, stride * type->size,
               extent * type->size, job->batch > 1 ? matrix->batch_stride * type->size : 0};
    return 0;
}

/* Whether the first row of the matrix that starts later overlaps any row of the other matrix.
 * `one_at` and `other_at` are the matrices' addresses. */
static bool first_row_overlaps(const area *one, size_t one_at, const area *other, size_t other_at) {
    if (one_at < other_at) return first_row_overlaps(other, other_at, one, one_at);
    if (one_at - other_at >= other->extent) return false;
    size_t column = (one_at - other_at) % other->row_stride;
    return column < other->width || column + one->width > other->row_stride;
}

/* Whether two matrices share a byte. With equal row strides, every row has the same position among
 * the other matrix's rows, so testing the first row is enough. */
static bool overlap(const area *one, size_t one_at, const area *other, size_t other_at) {
    if (one_at >= other_at + other->extent || other_at >= one_at + one->extent) return false;
    if (one->row_stride == other->row_stride)
        return first_row_overlaps(one, one_at, other, other_at);
    area row = {.width = one->width, .row_stride = one->width, .extent = one->width};
    for (size_t at = one_at; at < one_at + one->extent; at += one->row_stride)
        if (first_row_overlaps(&row, at, other, other_at)) return true;
    return false;
}

/* Whether the matrix at `at` overlaps any of the `batch` results. c->batch_stride is not 0. */
static bool overlaps_batch(const area *one, size_t at, const area *c, size_t batch) {
    size_t each =
        at < c->address + c->extent ? 0 : (at - c->address - c->extent) / c->batch_stride + 1;
    for (; each < batch && c->address + each * c->batch_stride < at + one->extent; each++)
        if (overlap(one, at, c, c->address + each * c->batch_stride)) return true;
    return false;
}

/* Whether any matrix of batch `which` overlaps a result other than itself. With equal batch
 * strides, it is enough to compare each matrix of one batch with the first matrix of the other. */
static bool overlaps_result(const multiplication *job, int which) {
    const area *own = &job->areas[which], *c = &job->areas[C];
    size_t batch = (size_t)job->batch;
    if (own->address >= c->address + (batch - 1) * c->batch_stride + c->extent ||
        c->address >= own->address + (batch - 1) * own->batch_stride + own->extent)
        return false;
    for (size_t each = which == C; each < batch; each++) {
        size_t at = own->address + each * own->batch_stride;
        if (own->batch_stride != c->batch_stride
                ? overlaps_batch(own, at, c, batch)
                : overlap(own, at, c, c->address) ||
                      overlap(own, own->address, c, c->address + each * c->batch_stride))
            return true;
    }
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

static int set_product(multiplication *job, const weft_gpu_product *product) {
    int m = product->m, n = product->n, k = product->k;
    if (m < 1 || n < 1 || k < 1)
        return weft_fail(WEFT_EINVAL,
                         "a product cannot have m %d, n %d and k %d: each is at least 1", m, n, k);
    if (product->batch < 0)
        return weft_fail(WEFT_EINVAL, "a product cannot have a batch of %d", product->batch);
    if ((unsigned)product->precision > WEFT_GPU_DOUBLE)
        return weft_fail(WEFT_EINVAL, "%d is not a precision", (int)product->precision);
    if (product->float_result && product->precision == WEFT_GPU_DOUBLE)
        return weft_fail(WEFT_EINVAL, "a product of doubles cannot have a float_result");
    if (product->c.transposed) return weft_fail(WEFT_EINVAL, "matrix c cannot be transposed");
    if (product->batch > 1 && !product->c.batch_stride)
        return weft_fail(WEFT_EINVAL, "matrix c needs a batch_stride in a batch");
    job->product = product;
    job->batch = product->batch ? product->batch : 1;
    int error = set_matrix(job, A, &product->a, m, k);
    if (!error) error = set_matrix(job, B, &product->b, k, n);
    if (!error) error = set_matrix(job, C, &product->c, m, n);
    return error ? error : check_overlaps(job);
}

/* cuBLAS is column-major, and so sees each matrix transposed: it is asked for c' = b' a'. */
static weft__cu_result multiply(const multiplication *job) {
    const weft_gpu_product *product = job->product;
    const void *a = (void *)weft__access_address(&job->accesses[A]);
    const void *b = (void *)weft__access_address(&job->accesses[B]);
    void *c = (void *)weft__access_address(&job->accesses[C]);
    const int *strides = job->row_strides;
    unsigned type = element_of(product, A)->blas_type, c_type = element_of(product, C)->blas_type;
    double exact[] = {product->alpha, product->beta};
    if (product->alpha_and_beta) memcpy(exact, product->alpha_and_beta, sizeof exact);
    float rounded[] = {(float)exact[0], (float)exact[1]};
    const void *alpha = &rounded[0], *beta = &rounded[1];
    unsigned compute = WEFT__CU_BLAS_COMPUTE_FLOAT;
    if (product->precision == WEFT_GPU_FLOAT && product->tf32) compute = WEFT__CU_BLAS_COMPUTE_TF32;
    if (product->precision == WEFT_GPU_DOUBLE) {
        compute = WEFT__CU_BLAS_COMPUTE_DOUBLE;
        alpha = &exact[0];
        beta = &exact[1];
    }
    if (job->batch == 1)
        return weft__cu.cublasGemmEx(job->blas.handle, product->b.transposed, product->a.transposed,
                                     product->n, product->m, product->k, alpha, b, type, strides[B],
                                     a, type, strides[A], beta, c, c_type, strides[C], compute,
                                     WEFT__CU_BLAS_ANY_ALGORITHM);
    return weft__cu.cublasGemmStridedBatchedEx(
        job->blas.handle, product->b.transposed, product->a.transposed, product->n, product->m,
        product->k, alpha, b, type, strides[B], (long long)product->b.batch_stride, a, type,
        strides[A], (long long)product->a.batch_stride, beta, c, c_type, strides[C],
        (long long)product->c.batch_stride, job->batch, compute, WEFT__CU_BLAS_ANY_ALGORITHM);
}

static int issue_product(weft__cu_stream stream, void *arg) {
    multiplication *job = arg;
    int error = weft__blas_set_stream(stream, &job->blas);
    return error ? error : weft__blas_check(multiply(job), "multiplying matrices");
}

static int submit_product(weft__gpu_queue *queue, const weft_gpu_product *given) {
    if (!given) return weft_fail(WEFT_EINVAL, "it needs a product");
    weft_gpu_product product = {0};
    multiplication job = {0};
    size_t count = queue->recording ? WORKSPACE + 1 : C + 1;
    int error = weft__options_read(&product, sizeof product, given, "weft_gpu_product");
    if (!error) error = set_product(&job, &product);
    if (!error) error = weft__blas_prepare(&job.blas, queue);
    if (error) return error;
    job.accesses[WORKSPACE] = job.blas.access;
    return weft__gpu_queue_submit(queue,
                                  &(weft__work){job.accesses, count, issue_product, &job, "gemm"});
}

int weft_gpu_gemm(const weft_gpu_product *product) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? submit_product(queue, product) : error);
}
