/* The stand-in's cuBLAS: column-major products. A captured one must have been given a
 * workspace, and two that run at once in one workspace fault. With the TF32 math mode, a product
 * rounds its second matrix even if it asks for full precision. */
#include "tests/stand_in/stand_in.h"
#include <math.h>
#include <stdatomic.h>

enum { BLAS_NOT_INITIALIZED = 1, BLAS_INVALID_VALUE = 7, BLAS_EXECUTION_FAILED = 13 };
enum { TF32_MATH = 3 };

struct cublasContext {
    weft__cu_context context;
    weft__cu_stream stream;
    void *workspace;
    int math_mode, pointer_mode;
};

typedef struct matrix {
    char *data;
    unsigned type;
    size_t row_step, column_step, batch_step;
} matrix;

typedef struct product {
    matrix a, b, c;
    size_t m, n, k, batch;
    double alpha, beta;
    _Atomic(void *) *workspace;
    uint32_t kept_bits;
} product;

result cublasGetProperty(unsigned property, int *value) {
    static const int version[] = {13, 0, 1};
    if (property >= sizeof version / sizeof *version) return BLAS_INVALID_VALUE;
    *value = version[property];
    return 0;
}

result cublasCreate_v2(weft__cu_blas *blas) {
    if (stand_in_check()) return BLAS_NOT_INITIALIZED;
    *blas = stand_in_new(sizeof **blas);
    (*blas)->context = stand_in_current();
    return 0;
}

result cublasDestroy_v2(weft__cu_blas blas) {
    stand_in_delete(blas);
    return 0;
}

result cublasSetStream_v2(weft__cu_blas blas, weft__cu_stream stream) {
    blas->stream = stream;
    blas->workspace = NULL;
    return 0;
}

result cublasGetMathMode(weft__cu_blas blas, int *mode) {
    *mode = blas->math_mode;
    return 0;
}

result cublasSetMathMode(weft__cu_blas blas, int mode) {
    blas->math_mode = mode;
    return 0;
}

result cublasGetPointerMode_v2(weft__cu_blas blas, int *mode) {
    *mode = blas->pointer_mode;
    return 0;
}

result cublasSetPointerMode_v2(weft__cu_blas blas, int mode) {
    blas->pointer_mode = mode;
    return 0;
}

result cublasSetWorkspace_v2(weft__cu_blas blas, void *workspace, size_t size) {
    blas->workspace = workspace;
    return (uintptr_t)workspace % 256 || size < 16384 ? BLAS_INVALID_VALUE : 0;
}

const char *cublasGetStatusString(result status) {
    return status == BLAS_INVALID_VALUE ? "invalid value" : "refused by the stand-in cuBLAS";
}

static size_t size_of(unsigned type) {
    return type == WEFT__CU_BLAS_FLOAT ? 4 : type == WEFT__CU_BLAS_DOUBLE ? 8 : 2;
}

static bool is_valid(const matrix *x, size_t rows, size_t columns, size_t batch) {
    size_t last =
        (rows - 1) * x->row_step + (columns - 1) * x->column_step + (batch - 1) * x->batch_step;
    return stand_in_valid(x->data, (last + 1) * size_of(x->type));
}

/* The extents have been checked, and a sanitizer would make these too slow to train with. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

/* A half is a float with a shorter exponent, whose bias differs by 112. */
UNCHECKED static double load(const matrix *x, size_t index, uint32_t kept_bits) {
    if (x->type == WEFT__CU_BLAS_DOUBLE) return ((double *)x->data)[index];
    if (x->type == WEFT__CU_BLAS_FLOAT)
        return (float_bits){.bits = ((uint32_t *)x->data)[index] & kept_bits}.value;
    uint32_t bits = ((uint16_t *)x->data)[index];
    if (x->type == WEFT__CU_BLAS_BFLOAT) return (float_bits){.bits = bits << 16}.value;
    uint32_t wide = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    return (float_bits){.bits = (bits & 0x7c00) == 0x7c00 ? wide | 0x7f800000 : wide}.value *
           0x1p112;
}

/* The 16-bit types are rounded towards zero. */
UNCHECKED static void store(const matrix *x, size_t index, double value) {
    uint32_t bits = (float_bits){(float)value}.bits,
             scaled = (float_bits){(float)(value * 0x1p-112)}.bits;
    uint32_t half = isnan(value) ? 0x7fff : fabs(value) >= 65536 ? 0x7c00 : scaled >> 13 & 0x7fff;
    if (x->type == WEFT__CU_BLAS_DOUBLE) ((double *)x->data)[index] = value;
    if (x->type == WEFT__CU_BLAS_FLOAT) ((uint32_t *)x->data)[index] = bits;
    if (x->type == WEFT__CU_BLAS_BFLOAT) ((uint16_t *)x->data)[index] = bits >> 16;
    if (x->type == WEFT__CU_BLAS_HALF) ((uint16_t *)x->data)[index] = (bits >> 16 & 0x8000) | half;
}

UNCHECKED static void multiply_column(const product *work, size_t each, size_t column) {
    const matrix *a = &work->a, *b = &work->b, *c = &work->c;
    for (size_t row = 0; row < work->m; row++) {
        size_t in_a = each * a->batch_step + row * a->row_step,
               in_b = each * b->batch_step + column * b->column_step;
        size_t in_c = each * c->batch_step + column * c->column_step + row;
        double sum = 0;
        for (size_t inner = 0; inner < work->k; inner++)
            sum += load(a, in_a + inner * a->column_step, ~0U) *
                   load(b, in_b + inner * b->row_step, work->kept_bits);
        store(c, in_c, work->alpha * sum + (work->beta != 0 ? work->beta * load(c, in_c, ~0U) : 0));
    }
}

static result run_product(void *data) {
    const product *work = data;
    if (!is_valid(&work->a, work->m, work->k, work->batch) ||
        !is_valid(&work->b, work->k, work->n, work->batch) ||
        !is_valid(&work->c, work->m, work->n, work->batch) ||
        (work->workspace && !stand_in_valid(work->workspace, sizeof(void *))))
        return ILLEGAL_ADDRESS;
    if (work->workspace) *work->workspace = data;
    for (size_t each = 0; each < work->batch; each++)
        for (size_t j = 0; j < work->n; j++) multiply_column(work, each, j);
    return work->workspace && *work->workspace != data ? LAUNCH_FAILED : 0;
}

static matrix matrix_of(const void *data, unsigned type, bool transposed, size_t leading,
                        long long stride) {
    return (matrix){(char *)data, type, transposed ? leading : 1, transposed ? 1 : leading,
                    (size_t)stride};
}

/* The combinations in cuBLAS's table for cublasGemmEx. */
static bool are_types_valid(unsigned a, unsigned b, unsigned c, unsigned compute) {
    if (a != b || (c != a && !(c == WEFT__CU_BLAS_FLOAT && size_of(a) == 2))) return false;
    if (a == WEFT__CU_BLAS_DOUBLE) return compute == WEFT__CU_BLAS_COMPUTE_DOUBLE;
    return compute == WEFT__CU_BLAS_COMPUTE_FLOAT ||
           (compute == WEFT__CU_BLAS_COMPUTE_TF32 && a == WEFT__CU_BLAS_FLOAT);
}

result cublasGemmStridedBatchedEx(weft__cu_blas blas, unsigned transpose_a, unsigned transpose_b,
                                  int m, int n, int k, const void *alpha, const void *a,
                                  unsigned a_type, int a_leading, long long a_stride, const void *b,
                                  unsigned b_type, int b_leading, long long b_stride,
                                  const void *beta, void *c, unsigned c_type, int c_leading,
                                  long long c_stride, int batch, unsigned compute, int algorithm) {
    if (stand_in_check_in(blas->context)) return BLAS_NOT_INITIALIZED;
    if (m < 1 || n < 1 || k < 1 || batch < 1 || a_leading < (transpose_a ? k : m) ||
        b_leading < (transpose_b ? n : k) || c_leading < m ||
        !are_types_valid(a_type, b_type, c_type, compute) ||
        algorithm != WEFT__CU_BLAS_ANY_ALGORITHM || blas->pointer_mode)
        return BLAS_INVALID_VALUE;
    bool is_double = compute == WEFT__CU_BLAS_COMPUTE_DOUBLE;
    product work = {matrix_of(a, a_type, transpose_a, a_leading, a_stride),
                    matrix_of(b, b_type, transpose_b, b_leading, b_stride),
                    matrix_of(c, c_type, false, c_leading, c_stride),
                    .m = m,
                    .n = n,
                    .k = k,
                    .batch = batch,
                    .alpha = is_double ? *(const double *)alpha : *(const float *)alpha,
                    .beta = is_double ? *(const double *)beta : *(const float *)beta,
                    .workspace = blas->workspace,
                    .kept_bits = blas->math_mode == TF32_MATH ? ~0U << 13 : ~0U};
    result error = (blas->workspace ? stand_in_submit : stand_in_submit_now)(
        blas->stream, (operation){run_product, &work, sizeof work});
    return error ? BLAS_EXECUTION_FAILED : 0;
}

result cublasGemmEx(weft__cu_blas blas, unsigned transpose_a, unsigned transpose_b, int m, int n,
                    int k, const void *alpha, const void *a, unsigned a_type, int a_leading,
                    const void *b, unsigned b_type, int b_leading, const void *beta, void *c,
                    unsigned c_type, int c_leading, unsigned compute, int algorithm) {
    return cublasGemmStridedBatchedEx(blas, transpose_a, transpose_b, m, n, k, alpha, a, a_type,
                                      a_leading, 0, b, b_type, b_leading, 0, beta, c, c_type,
                                      c_leading, 0, 1, compute, algorithm);
}
