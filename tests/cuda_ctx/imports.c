/* Imported tensors that have gaps, or that share their bytes with other arrays. */
#include "base/util/hash.h"
#include "tests/cuda_ctx/host.h"

static uint64_t seed;
static int64_t below(uint64_t limit) { return (int64_t)(weft__random(&seed) % limit); }

/* A part of a tensor, as another library would slice it. The slice does not own the memory. */
typedef struct slice {
    weft__tensor tensor;
    int64_t shape[3], strides[3];
} slice;

static weft_gpu_array *import_slice(slice *self, const weft__tensor *whole, int64_t first,
                                    int dimensions) {
    self->tensor = *whole;
    self->tensor.deleter = NULL;
    self->tensor.byte_offset = (uint64_t)first * sizeof(float);
    self->tensor.dimensions = dimensions;
    self->tensor.shape = self->shape;
    self->tensor.strides = self->strides;
    weft_gpu_array *array = NULL;
    assert_ok(weft_gpu_import(&array, &self->tensor, NULL, NULL));
    return array;
}

static weft_gpu_array *import_range(slice *self, const weft__tensor *whole, int64_t first,
                                    int64_t length) {
    *self = (slice){.shape = {length}, .strides = {1}};
    return import_slice(self, whole, first, 1);
}

static weft_gpu_array *import_whole(weft__tensor *tensor) {
    weft_gpu_array *array = NULL;
    assert_ok(weft_gpu_import(&array, tensor, NULL, NULL));
    assert_ok(weft_gpu_fill(array, &(float){0}, sizeof(float)));
    return array;
}

typedef enum way { BY_FILL, BY_UPLOAD, BY_COPY, WAYS } way;

/* Gives each element of the array its index plus one, or by a fill -1. */
static void write_by(way how, weft_gpu_array *array) {
    size_t size = weft_gpu_array_size(array);
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++) values[i] = (float)i + 1;
    weft_gpu_array *target = how == BY_COPY ? floats(size / sizeof(float), 0) : array;
    assert_ok(how == BY_FILL ? weft_gpu_fill(array, &(float){-1}, sizeof(float))
                             : weft_gpu_upload(target, values, size));
    if (how == BY_COPY) assert_ok(weft_gpu_copy(array, target));
}

static void write_random_slice(way how, weft_gpu_array *whole, const weft__tensor *tensor) {
    slice part = {0};
    for (int axis = 0; axis < 3; axis++) {
        part.shape[axis] = 1 + below(3);
        part.strides[axis] = below(10);
    }
    int64_t first = below(8);
    weft_gpu_array *array = import_slice(&part, tensor, first, 3), *view;
    int64_t extent = (int64_t)(weft_gpu_array_size(array) / sizeof(float));
    int64_t begin = below(2) ? 0 : below(extent),
            end = below(2) ? extent : begin + below(extent - begin);
    assert_ok(
        weft_gpu_array_view(&view, array, begin * sizeof(float), (end - begin) * sizeof(float)));
    assert_ok(weft_gpu_fill(whole, &(float){0}, sizeof(float)));
    write_by(how, view);

    float expected[LENGTH] = {0}, found[LENGTH];
    for (int64_t i = 0; i < part.shape[0] * part.shape[1] * part.shape[2]; i++) {
        int64_t at = i % part.shape[0] * part.strides[0] +
                     i / part.shape[0] % part.shape[1] * part.strides[1] +
                     i / part.shape[0] / part.shape[1] * part.strides[2];
        if (at >= begin && at < end)
            expected[first + at] = how == BY_FILL ? -1 : (float)(at - begin + 1);
    }
    assert_ok(weft_gpu_download(found, whole, SIZE));
    assert_memory_equal(found, expected, SIZE);
    assert_ok(weft_gpu_array_free(array));
}

static void writes_leave_the_gaps_of_a_strided_tensor_alone(void **state) {
    (void)state;
    weft__tensor tensor = own_tensor();
    weft_gpu_array *whole = import_whole(&tensor);
    for (int round = 0; round < 600; round++) write_random_slice(round % WAYS, whole, &tensor);

    slice halves = {.shape = {2, 3}, .strides = {7, 1}};
    weft__tensor of_halves = tensor;
    of_halves.bits = 16;
    weft_gpu_array *array = import_slice(&halves, &of_halves, 0, 2);
    assert_fails(weft_gpu_fill(array, &(float){1}, sizeof(float)), WEFT_EINVAL, "gaps");
    assert_ok(weft_gpu_array_free(array));
    assert_ok(weft_gpu_array_free(whole));
}

static int increment_late(void *array) {
    weft_gpu_array *ones;
    return make_floats(&ones, weft_gpu_array_size(array) / sizeof(float), 1) || hold_up() ||
           add(array, ones);
}

static void assert_follows(weft_gpu_array *written, weft_gpu_array *read, float expected) {
    assert_ok(elsewhere(increment_late, written));
    assert_ok(check_floats(read, expected));
}

static void imports_of_the_same_bytes_are_ordered(void **state) {
    (void)state;
    weft__tensor tensor = own_tensor();
    assert_ok(host_fill(tensor.data, 0, NULL));
    slice parts[4];
    weft_gpu_array *arrays[4];
    arrays[0] = import_range(&parts[0], &tensor, 0, 16);
    arrays[1] = import_range(&parts[1], &tensor, 32, 16);
    assert_ok(elsewhere(increment_late, arrays[0]));
    assert_ok(elsewhere(increment_late, arrays[1]));
    arrays[2] = import_range(&parts[2], &tensor, 40, 8); /* while that work is still queued */
    assert_ok(check_floats(arrays[2], 1));

    assert_ok(elsewhere(increment_late, arrays[1]));
    arrays[3] = import_range(&parts[3], &tensor, 8, 40); /* it joins the two regions */
    weft_gpu_array *tail;
    assert_ok(weft_gpu_array_view(&tail, arrays[3], 32 * sizeof(float), 8 * sizeof(float)));
    assert_ok(check_floats(tail, 2));
    assert_follows(arrays[3], arrays[2], 3);
    assert_follows(arrays[2], tail, 4);
    assert_fails(weft_gpu_copy(tail, arrays[2]), WEFT_EINVAL, "overlap");
    assert_fails(weft_gpu_gemm(&(weft_gpu_product){
                     sizeof(weft_gpu_product), {tail}, {arrays[0]}, {arrays[2]}, 2, 2, 2}),
                 WEFT_EINVAL, "overlaps");

    assert_ok(weft_gpu_array_free(arrays[0]));
    assert_ok(weft_gpu_array_free(arrays[3]));
    assert_follows(arrays[1], arrays[2], 5);
    assert_ok(weft_gpu_array_free(arrays[1]));
    assert_ok(weft_gpu_array_free(arrays[2]));
    delete_own(&tensor);
}

static void an_array_and_the_import_of_its_export_are_ordered(void **state) {
    (void)state;
    weft_gpu_array *array = floats(LENGTH, 0), *again;
    weft_gpu_layout layout = matrix();
    weft__tensor *tensor;
    assert_ok(weft_gpu_export(&tensor, array, &layout, NULL));
    assert_ok(weft_gpu_import(&again, tensor, NULL, NULL));
    assert_follows(array, again, 1);
    assert_follows(again, array, 2);
    assert_ok(weft_gpu_array_free(again));
}

int main(void) {
    if (in_worker_contexts()) return 77; /* where nothing can be imported */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_leave_the_gaps_of_a_strided_tensor_alone),
        cmocka_unit_test(imports_of_the_same_bytes_are_ordered),
        cmocka_unit_test(an_array_and_the_import_of_its_export_are_ordered),
    };
    return run_gpu_tests(tests);
}
