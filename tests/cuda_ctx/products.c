/* Matrix products, against a plain loop. The entries are small whole numbers, so sums are exact. */
#include "base/util/hash.h"
#include "tests/cuda_ctx/gpu_test.h"
#include <dlfcn.h>

enum { ROOM = 8192 };

typedef struct operand {
    float values[ROOM];
    weft_gpu_matrix *matrix;
} operand;

static uint64_t seed = 1;
static size_t below(size_t bound) { return weft__random(&seed) % bound; }

static void invent(operand *made, weft_gpu_matrix *matrix, int rows, int columns, bool input) {
    made->matrix = matrix;
    matrix->transposed = input && below(2);
    matrix->offset = below(9);
    matrix->row_stride = (matrix->transposed ? rows : columns) + below(3);
    matrix->batch_stride = (matrix->transposed ? columns : rows) * matrix->row_stride + below(3);
    if (input && !below(3)) matrix->batch_stride = 0;
    for (int i = 0; i < ROOM; i++) made->values[i] = (float)below(9) - 4;
    assert_ok(weft_gpu_array_new(&matrix->array, sizeof made->values));
    assert_ok(weft_gpu_upload(matrix->array, made->values, sizeof made->values));
}

static float *at(operand *of, int each, int row, int column) {
    const weft_gpu_matrix *matrix = of->matrix;
    return of->values + matrix->offset + each * matrix->batch_stride +
           (matrix->transposed ? column * matrix->row_stride + row
                               : row * matrix->row_stride + column);
}

static void multiply(const weft_gpu_product *product, operand *a, operand *b, operand *c) {
    for (int each = 0; each < product->batch || each == 0; each++) {
        for (int i = 0; i < product->m * product->n; i++) {
            int row = i / product->n, column = i % product->n;
            float sum = 0, *result = at(c, each, row, column);
            for (int k = 0; k < product->k; k++)
                sum += *at(a, each, row, k) * *at(b, each, k, column);
            *result = product->alpha * sum + product->beta * *result;
        }
    }
}

static bool cublas_is_loaded(void) {
    return dlopen("libcublas.so.13", RTLD_NOW | RTLD_NOLOAD) ||
           dlopen("libcublas.so.12", RTLD_NOW | RTLD_NOLOAD);
}

static void cublas_loads_at_the_first_product(void **state) {
    (void)state;
    weft_gpu_array *ones = floats(6, 1), *result = floats(4, 0);
    assert_ok(add(result, ones));
    assert_false(cublas_is_loaded());
    assert_ok(weft_gpu_gemm(&(weft_gpu_product){
        sizeof(weft_gpu_product), {ones}, {ones}, {result}, 2, 2, 3, .alpha = 1, .beta = 1}));
    assert_ok(check_floats(result, 4));
    assert_true(cublas_is_loaded());
}

static void random_products_agree_with_a_loop(void **state) {
    (void)state;
    static operand a, b, c;
    static float result[ROOM];
    for (int round = 0; round < 60; round++) {
        weft_gpu_product product = {sizeof product};
        int *const sizes[] = {&product.m, &product.n, &product.k};
        for (size_t i = 0; i < COUNT(sizes); i++) *sizes[i] = 1 + (int)below(40);
        product.batch = (int)below(4);
        product.alpha = 1 + (float)below(2);
        product.beta = (float)below(3);
        product.tf32 = below(2);
        invent(&a, &product.a, product.m, product.k, true);
        invent(&b, &product.b, product.k, product.n, true);
        invent(&c, &product.c, product.m, product.n, false);
        assert_ok(weft_gpu_gemm(&product));
        assert_ok(weft_gpu_download(result, product.c.array, sizeof result));
        multiply(&product, &a, &b, &c);
        for (int i = 0; i < ROOM; i++) assert_true(result[i] == c.values[i]);
    }
}

static weft_gpu_array *array_of(const void *values, size_t size) {
    weft_gpu_array *array;
    assert_ok(weft_gpu_array_new(&array, size));
    assert_ok(weft_gpu_upload(array, values, size));
    return array;
}

/* Each product is twice (1, 2) times (3, 4), which is 22, and in a batch twice (1, 2) times (1, 2)
 * too. */
static void products_have_four_precisions(void **state) {
    (void)state;
    static const uint16_t numbers[][6] = {
        [WEFT_GPU_HALF] = {0x3c00, 0x4000, 0x4200, 0x4400, 0x4900, 0x4d80},
        [WEFT_GPU_BFLOAT] = {0x3f80, 0x4000, 0x4040, 0x4080, 0x4120, 0x41b0}};
    for (weft_gpu_precision precision = WEFT_GPU_HALF; precision <= WEFT_GPU_BFLOAT; precision++) {
        weft_gpu_array *in = array_of(numbers[precision], 4 * sizeof(uint16_t)),
                       *out = floats(1, 0);
        weft_gpu_product product = {
            sizeof product, {in},       {in, .batch_stride = 2}, {out, .batch_stride = 1}, 1, 1, 2,
            .batch = 2,     .alpha = 2, .precision = precision};
        uint16_t results[2];
        assert_ok(weft_gpu_gemm(&product));
        assert_ok(weft_gpu_download(results, out, sizeof results));
        assert_memory_equal(results, &numbers[precision][4], sizeof results);
        product.float_result = true;
        assert_fails(weft_gpu_gemm(&product), WEFT_EINVAL, "c reaches past the 1 floats");
        product.batch = 1;
        product.b.offset = 2;
        assert_ok(weft_gpu_gemm(&product));
        assert_ok(check_floats(out, 22));
    }

    double values[] = {1, 0x1p-40, 1, 1, 1}, scales[] = {1 + 0x1p-50, 0x1p-45};
    weft_gpu_array *all = array_of(values, sizeof values);
    weft_gpu_product product = {sizeof product,
                                {all},
                                {all, 2},
                                {all, 4},
                                1,
                                1,
                                2,
                                .alpha_and_beta = scales,
                                .precision = WEFT_GPU_DOUBLE};
    assert_ok(weft_gpu_gemm(&product));
    assert_ok(weft_gpu_download(values, all, sizeof values));
    assert_true(values[4] == 1 + 0x1p-40 + 0x1p-45 + 0x1p-50);
    product.float_result = true;
    assert_fails(weft_gpu_gemm(&product), WEFT_EINVAL, "doubles cannot have a float_result");
    product.precision = WEFT_GPU_DOUBLE + 1;
    assert_fails(weft_gpu_gemm(&product), WEFT_EINVAL, "4 is not a precision");
}

static int multiply_ones(void *result) {
    weft_gpu_array *ones;
    int error = make_floats(&ones, 1, 1);
    return error ? error
                 : weft_gpu_gemm(&(weft_gpu_product){sizeof(weft_gpu_product),
                                                     {ones},
                                                     {ones},
                                                     {result},
                                                     1,
                                                     1,
                                                     1,
                                                     .alpha = 1,
                                                     .beta = 1});
}

/* The stand-in faults if a product runs after its workspace has been freed. */
static void a_workspace_outlasts_the_work_of_its_task(void **state) {
    (void)state;
    weft_gpu_array *sum = floats(1, 0);
    assert_ok(hold_up());
    assert_ok(add(sum, floats(1, 0)));
    for (int task = 0; task < 10; task++) assert_ok(elsewhere(multiply_ones, sum));
    assert_ok(check_floats(sum, 10));
}

static void bad_products_are_named(void **state) {
    (void)state;
    weft_gpu_array *four = floats(4, 1);
    const weft_gpu_product good = {sizeof good, {four}, {four}, {floats(4, 0)}, 2, 2, 2};
    weft_gpu_product bad[] = {good, good, good, good, good, good, good, good};
    static const char *const causes[] = {
        "size",           "m 0",        "a reaches past", "b has rows of 2",
        "b has no array", "transposed", "batch_stride",   "c reaches past"};
    bad[0].size = 0;
    bad[1].m = 0;
    bad[2].a.offset = 1;
    bad[3].b.row_stride = 1;
    bad[4].b.array = NULL;
    bad[5].c.transposed = true;
    bad[6].batch = 2;
    bad[7].batch = 3;
    bad[7].c.batch_stride = SIZE_MAX / 2 + 1;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(weft_gpu_gemm(&bad[i]), WEFT_EINVAL, causes[i]);
    assert_ok(weft_gpu_gemm(&good));
}

/* Marks the floats that a batch of square matrices covers. True if any was marked before. */
static bool cover(bool *covered, const weft_gpu_matrix *matrix, int side, int batch) {
    bool twice = false;
    for (int i = 0; i < batch * side * side; i++) {
        bool *cell = covered + matrix->offset + i / (side * side) * matrix->batch_stride +
                     i / side % side * matrix->row_stride + i % side;
        twice |= *cell;
        *cell = true;
    }
    return twice;
}

static void matrices_may_interleave_but_c_overlaps_nothing(void **state) {
    (void)state;
    enum { FLOATS = 256 };
    weft_gpu_array *both = floats(FLOATS, 0), *other = floats(FLOATS, 0);
    int refused = 0, rounds = 3000;
    for (int round = 0; round < rounds; round++) {
        int side = 1 + (int)below(3), batch = 1 + (int)below(3);
        weft_gpu_matrix c = {both, below(20), side + below(8), 1 + below(30)}, input = c;
        input.offset = below(20);
        if (below(2)) input.row_stride = side + below(8);
        if (below(2)) input.batch_stride = below(30);
        weft_gpu_product product = {sizeof product, {other}, {other}, c, side, side, side, batch};
        *(round % 2 ? &product.a : &product.b) = input;
        bool covered[FLOATS] = {0};
        cover(covered, &input, side, batch);
        if (cover(covered, &c, side, batch)) {
            assert_fails(weft_gpu_gemm(&product), WEFT_EINVAL, "overlap");
            refused++;
        } else {
            assert_ok(weft_gpu_gemm(&product));
        }
    }
    assert_in_range(refused, rounds / 8, rounds / 8 * 7);
}

static void an_overlap_is_seen_through_a_view(void **state) {
    (void)state;
    weft_gpu_array *whole = floats(8, 1), *view;
    assert_ok(weft_gpu_array_view(&view, whole, 3 * sizeof(float), 5 * sizeof(float)));
    weft_gpu_product product = {sizeof product, {floats(4, 1)}, {whole}, {view}, 2, 2, 2};
    assert_fails(weft_gpu_gemm(&product), WEFT_EINVAL, "matrix c overlaps matrix b");
    product.c.offset = 1;
    assert_ok(weft_gpu_gemm(&product));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cublas_loads_at_the_first_product),
        cmocka_unit_test(random_products_agree_with_a_loop),
        cmocka_unit_test(products_have_four_precisions),
        cmocka_unit_test(a_workspace_outlasts_the_work_of_its_task),
        cmocka_unit_test(bad_products_are_named),
        cmocka_unit_test(matrices_may_interleave_but_c_overlaps_nothing),
        cmocka_unit_test(an_overlap_is_seen_through_a_view),
    };
    return run_gpu_tests(tests);
}
