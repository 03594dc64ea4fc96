/* Living with others: the host's own calls, its streams, and DLPack. */
#include "tests/cuda_ctx/host.h"
#include <pthread.h>

static int host_copy(void *to, void *from, void *stream) {
    int (*copy)(void *, void *, size_t, void *) = driver("cuMemcpyAsync");
    return copy(to, from, SIZE, stream) ? weft_fail(WEFT_EGPU, "the host's copy failed") : 0;
}

/* ---- Acquiring. ---- */

/* Copies the second array to the first, late, and ends with both still acquired. */
static int copy_by_hand(void *arg) {
    weft_gpu_array **arrays = arg;
    void *addresses[2], *stream, *context, *current;
    int error =
        weft_gpu_acquire((weft_gpu_arg[]){{.write = arrays[0]}, {.read = arrays[1]}}, 2, addresses);
    if (!error) error = weft_gpu_handle(WEFT_GPU_HANDLE_STREAM, &stream);
    if (!error) error = weft_gpu_handle(WEFT_GPU_HANDLE_CONTEXT, &context);
    if (!error) error = weft_sleep(1000000);
    if (error) return error;
    if (call_with("cuCtxGetCurrent", &current) || current != context)
        return weft_fail(WEFT_EGPU, "the task's context is not current");
    error = hold_up();
    return error ? error : host_copy(addresses[0], addresses[1], stream);
}

static int copy_and_release(void *arrays) {
    int error = copy_by_hand(arrays);
    return error ? error : weft_gpu_release();
}

static void the_hosts_work_is_ordered_both_ways(void **state) {
    (void)state;
    for (int releases = 0; releases < 2; releases++) {
        weft_gpu_array *arrays[] = {floats(LENGTH, 0), floats(LENGTH, 1)};
        assert_ok(double_late(arrays[1]));
        assert_ok(elsewhere(releases ? copy_and_release : copy_by_hand, arrays));
        assert_ok(weft_gpu_fill(arrays[1], &(float){9}, sizeof(float)));
        assert_ok(check_floats(arrays[0], 2));
    }
}

static void a_free_and_a_shutdown_wait_for_the_release(void **state) {
    (void)state;
    weft_gpu_array *arrays[] = {floats(LENGTH, 0), floats(LENGTH, 3)};
    assert_ok(copy_by_hand(arrays));
    int64_t before = stat_of("gpu.bytes");
    assert_ok(weft_gpu_array_free(arrays[1]));
    assert_int_equal(stat_of("gpu.bytes"), before);
    assert_fails(weft_shutdown(), WEFT_EBUSY, "acquired");
    assert_ok(weft_gpu_release());
    assert_true(stat_of("gpu.bytes") <= before - SIZE);
    assert_ok(check_floats(arrays[0], 3));
}

static void a_graph_records_the_hosts_work(void **state) {
    (void)state;
    weft_gpu_array *arrays[] = {floats(LENGTH, 0), floats(LENGTH, 5)};
    weft_gpu_graph *graph;
    assert_ok(hold_up());
    assert_fails(weft_gpu_graph_new(&graph, copy_by_hand, arrays), WEFT_EINVAL, "did not release");
    assert_ok(weft_gpu_graph_new(&graph, copy_and_release, arrays));
    assert_ok(check_floats(arrays[0], 0));
    assert_ok(elsewhere(double_late, arrays[1]));
    assert_ok(weft_gpu_graph_launch(graph));
    assert_ok(check_floats(arrays[0], 10));
}

static void restoring_ends_a_span_that_began_since(void **state) {
    (void)state;
    weft_gpu_array *arrays[] = {floats(LENGTH, 0), floats(LENGTH, 3)};
    weft_state outside, inside;
    void *stream;
    assert_ok(weft_state_save(&outside));
    assert_ok(copy_by_hand(arrays));
    assert_ok(weft_state_save(&inside));
    assert_ok(weft_state_restore(&inside));
    assert_ok(weft_gpu_handle(WEFT_GPU_HANDLE_STREAM, &stream));
    assert_ok(weft_state_restore(&outside));
    assert_fails(weft_gpu_release(), WEFT_EINVAL, "acquired nothing");
    assert_ok(check_floats(arrays[0], 3));
}

static int restore(void *saved) { return weft_state_restore(saved); }
static int yield(void *unused) { return weft_coroutine_yield(unused); }

static void *yield_in_a_recording(void *unused) {
    weft_gpu_graph *graph;
    return (void *)(intptr_t)weft_gpu_graph_new(&graph, yield, unused);
}

static void a_recording_is_left_only_by_returning(void **state) {
    (void)state;
    weft_gpu_graph *graph;
    weft_state saved;
    assert_ok(weft_state_save(&saved));
    assert_fails(weft_gpu_graph_new(&graph, restore, &saved), WEFT_EINVAL, "recording");
    void *result = NULL;
    assert_ok(weft_coroutine_resume(weft_coroutine_new(yield_in_a_recording, NULL), &result));
    assert_fails((intptr_t)result, WEFT_EBUSY, "recording");
}

static void *blas_entry(const char *name) {
    void *library = dlopen("libcublas.so.13", RTLD_NOW | RTLD_NOLOAD);
    return dlsym(library ? library : dlopen("libcublas.so.12", RTLD_NOW | RTLD_NOLOAD), name);
}

static int square_by_hand(void *arg) {
    enum { SIDE = 8, FLOAT = 0, COMPUTE_FLOAT = 68, ANY_ALGORITHM = -1 };
    weft_gpu_array **arrays = arg;
    void *at[2], *blas;
    int error =
        weft_gpu_acquire((weft_gpu_arg[]){{.write = arrays[0]}, {.read = arrays[1]}}, 2, at);
    if (error || (error = weft_gpu_handle(WEFT_GPU_HANDLE_CUBLAS, &blas))) return error;
    int (*gemm)(void *, int, int, int, int, int, float *, void *, int, int, void *, int, int,
                float *, void *, int, int, int, int) = blas_entry("cublasGemmEx");
    if (gemm(blas, 0, 0, SIDE, SIDE, SIDE, &(float){1}, at[1], FLOAT, SIDE, at[1], FLOAT, SIDE,
             &(float){0}, at[0], FLOAT, SIDE, COMPUTE_FLOAT, ANY_ALGORITHM))
        return weft_fail(WEFT_EGPU, "the host's product failed");
    return weft_gpu_release();
}

static void the_cublas_handle_follows_the_task(void **state) {
    (void)state;
    weft_gpu_array *arrays[] = {floats(LENGTH, 0), floats(LENGTH, 1)};
    weft_gpu_graph *graph;
    assert_ok(double_late(arrays[1]));
    assert_ok(elsewhere(square_by_hand, arrays));
    assert_ok(check_floats(arrays[0], 8 * 2 * 2));
    assert_ok(weft_gpu_graph_new(&graph, square_by_hand, arrays));
    assert_ok(double_late(arrays[1]));
    assert_ok(weft_gpu_graph_launch(graph));
    assert_ok(check_floats(arrays[0], 8 * 4 * 4));
}

/* Multiplies by the identity a value that TF32 would round to 1. */
static int multiply_exactly(void *unused) {
    (void)unused;
    enum { SIDE = 256 };
    const float value = 1 + 0x1p-20F;
    float *ones = weft_gc_alloc_data(SIDE * SIDE * sizeof(float));
    for (int i = 0; i < SIDE * SIDE; i++) ones[i] = i % (SIDE + 1) ? 0.0F : 1.0F;
    weft_gpu_array *a, *identity, *c;
    if (make_floats(&a, SIDE * SIDE, value) || make_floats(&c, SIDE * SIDE, 0) ||
        make_floats(&identity, SIDE * SIDE, 0) ||
        weft_gpu_upload(identity, ones, SIDE * SIDE * sizeof(float)))
        return -1;
    weft_gpu_product product = {sizeof product, {a}, {identity}, {c}, SIDE, SIDE, SIDE, .alpha = 1};
    return weft_gpu_gemm(&product) || check_floats(c, value);
}

enum { TF32_MATH = 3, DEVICE_POINTERS = 1 };

static int mode_of(const char *getter) {
    void *blas;
    int mode = -1;
    if (!weft_gpu_handle(WEFT_GPU_HANDLE_CUBLAS, &blas))
        ((int (*)(void *, int *))blas_entry(getter))(blas, &mode);
    return mode;
}

static void the_hosts_cublas_modes_end_with_its_span(void **state) {
    (void)state;
    void *blas;
    assert_ok(weft_gpu_acquire(NULL, 0, NULL));
    assert_ok(weft_gpu_handle(WEFT_GPU_HANDLE_CUBLAS, &blas));
    assert_int_equal(((int (*)(void *, int))blas_entry("cublasSetMathMode"))(blas, TF32_MATH), 0);
    assert_ok(multiply_exactly(NULL));
    assert_int_equal(
        ((int (*)(void *, int))blas_entry("cublasSetPointerMode_v2"))(blas, DEVICE_POINTERS), 0);
    assert_int_equal(mode_of("cublasGetMathMode"), TF32_MATH);
    assert_ok(weft_gpu_release());

    assert_ok(multiply_exactly(NULL));
    assert_ok(weft_gpu_acquire(NULL, 0, NULL));
    assert_int_equal(mode_of("cublasGetMathMode"), 0);
    assert_int_equal(mode_of("cublasGetPointerMode_v2"), 0);
    assert_ok(weft_gpu_release());
}

static int square_in_body(int64_t begin, int64_t end, void *pairs) {
    int error = weft_sleep(1000000); /* so that ranges are stolen */
    for (int64_t i = begin; i < end && !error; i++)
        error = square_by_hand((weft_gpu_array **)pairs + 2 * i);
    return error;
}

enum { PAIRS = 8 };

static int square_in_loop(void *pairs) { return weft_for(0, PAIRS, square_in_body, pairs); }

static void a_graph_records_the_hosts_work_in_a_loop(void **state) {
    (void)state;
    weft_gpu_array *pairs[2 * PAIRS];
    weft_gpu_graph *graph;
    for (int i = 0; i < 2 * PAIRS; i++) pairs[i] = floats(LENGTH, (float)i);
    assert_ok(weft_gpu_graph_new(&graph, square_in_loop, pairs));
    for (int i = 0; i < 2 * PAIRS; i += 2) assert_ok(check_floats(pairs[i], (float)i));
    assert_ok(weft_gpu_graph_launch(graph));
    for (int i = 0; i < 2 * PAIRS; i += 2)
        assert_ok(check_floats(pairs[i], (float)(8 * (i + 1) * (i + 1))));
}

static void misuse_is_named(void **state) {
    (void)state;
    void *handle;
    weft_gpu_array *array = floats(1, 0);
    assert_fails(weft_gpu_release(), WEFT_EINVAL, "acquired nothing");
    assert_fails(weft_gpu_handle(WEFT_GPU_HANDLE_STREAM, &handle), WEFT_EINVAL, "weft_gpu_acquire");
    assert_fails(weft_gpu_acquire(&(weft_gpu_arg){array, array}, 1, &handle), WEFT_EINVAL,
                 "array 0");
    assert_fails(weft_gpu_stream_disown(), WEFT_EINVAL, "no stream");
    assert_fails(weft_gpu_stream_adopt((void *)2), WEFT_EINVAL, "per-thread");
    assert_ok(weft_gpu_acquire(NULL, 0, NULL));
    assert_fails(weft_gpu_acquire(NULL, 0, NULL), WEFT_EINVAL, "already");
    assert_fails(weft_gpu_handle(9, &handle), WEFT_EINVAL, "kind");
    assert_fails(weft_gpu_select(0), WEFT_EINVAL, "acquired");
    assert_fails(weft_gpu_stream_adopt(NULL), WEFT_EINVAL, "acquired");
    assert_ok(weft_gpu_release());
    assert_ok(weft_gpu_array_free(array));
    assert_fails(weft_gpu_acquire(&(weft_gpu_arg){array}, 1, &handle), WEFT_EINVAL, "freed");

    void *context;
    assert_int_equal(((int (*)(void **, unsigned, int))driver("cuCtxCreate"))(&context, 0, 0), 0);
    void *stream = host_stream();
    assert_fails(weft_gpu_stream_adopt(stream), WEFT_EINVAL, "primary context");
    assert_int_equal(call_with("cuStreamDestroy", stream), 0);
    assert_int_equal(call_with("cuCtxDestroy", context), 0);
}

/* ---- Adopting. ---- */

typedef struct visit {
    void *stream;
    weft_gpu_array *array;
} visit;

/* It ends without disowning. */
static int double_on_hosts_stream(void *arg) {
    const visit *self = arg;
    int error = double_late(self->array);
    if (!error) error = weft_gpu_stream_adopt(self->stream);
    return error ? error : double_late(self->array);
}

static void an_adopted_stream_carries_the_tasks_work(void **state) {
    (void)state;
    void *streams[] = {NULL, host_stream()}, *data;
    weft_gpu_array *pinned;
    assert_ok(weft_gpu_array_new_pinned(&pinned, SIZE));
    assert_ok(weft_gpu_array_data(pinned, &data));
    for (size_t i = 0; i < COUNT(streams); i++) {
        assert_ok(weft_gpu_fill(pinned, &(float){1}, sizeof(float)));
        assert_ok(elsewhere(double_on_hosts_stream, &(visit){streams[i], pinned}));
        assert_int_equal(call_with("cuStreamSynchronize", streams[i]), 0);
        assert_true(*(float *)data == 4);

        assert_ok(weft_gpu_stream_adopt(streams[i]));
        assert_fails(weft_gpu_stream_adopt(streams[i]), WEFT_EINVAL, "has adopted");
        assert_ok(weft_gpu_sync());
        assert_ok(host_fill(data, 6, streams[i]));
        assert_ok(weft_gpu_sync());
        assert_true(*(float *)data == 6);
        assert_ok(weft_gpu_stream_disown());
    }
    weft_gpu_array *array = floats(LENGTH, 1);
    assert_ok(elsewhere(double_on_hosts_stream, &(visit){streams[1], array}));
    assert_int_equal(call_with("cuStreamDestroy", streams[1]), 0);
    assert_ok(check_floats(array, 4));
    weft_gc_keep_alive(pinned);
}

/* ---- DLPack. ---- */

static int delete_tensor(void *tensor) {
    ((weft__tensor *)tensor)->deleter(tensor);
    return 0;
}

static void an_export_shares_the_memory_and_orders_both_ways(void **state) {
    (void)state;
    void *stream = host_stream();
    weft_gpu_array *source = floats(LENGTH, 1), *target = floats(LENGTH, 0);
    weft_gpu_layout layout = matrix();
    weft__tensor *from, *to;
    assert_ok(weft_gpu_export(&to, target, &layout, stream));
    assert_ok(elsewhere(double_late, source));
    layout.read_only = true;
    assert_ok(weft_gpu_export(&from, source, &layout, stream));
    assert_true(to->major == 1 && to->device_type == 2 && to->device == 0 && to->flags == 0);
    assert_true(to->type == 2 && to->bits == 32 && to->lanes == 1 && to->dimensions == 2);
    assert_true(to->shape[0] == 4 && to->strides[0] == LENGTH / 4 && to->strides[1] == 1);
    assert_int_equal(from->flags, 1);

    assert_ok(weft_gpu_array_free(source));
    floats(LENGTH, 9); /* which would take its place */
    weft_gc_collect();
    assert_fails(weft_shutdown(), WEFT_EBUSY, "exported");
    assert_ok(host_copy(to->data, from->data, stream));
    assert_ok(elsewhere(delete_tensor, from));
    delete_tensor(to);
    assert_ok(check_floats(target, 2));
    assert_int_equal(call_with("cuStreamDestroy", stream), 0);
}

static void an_import_is_deleted_once_its_work_is_done(void **state) {
    (void)state;
    weft__tensor tensor = own_tensor();
    weft_gpu_array *array;
    weft_gpu_layout layout = {sizeof layout};
    if (in_worker_contexts()) {
        assert_fails(weft_gpu_import(&array, &tensor, NULL, NULL), WEFT_ENOTSUP, "gpu_contexts");
        delete_own(&tensor);
        return;
    }
    void *stream = host_stream();
    hold_up_on(stream);
    assert_ok(host_fill(tensor.data, 3, stream));
    assert_ok(weft_gpu_import(&array, &tensor, stream, &layout));
    assert_true(layout.dimensions == 1 && layout.shape[0] == LENGTH && layout.bits == 32);
    assert_int_equal(weft_gpu_array_size(array), SIZE);
    assert_ok(elsewhere(double_late, array));
    assert_ok(weft_gpu_array_free(array));
    assert_int_equal(deletions, 1);
    assert_true(last_values[0] == 6 && last_values[LENGTH - 1] == 6);
    assert_int_equal(call_with("cuStreamDestroy", stream), 0);
}

static __attribute__((noinline)) void import_and_forget(void) {
    weft_gpu_array *copy;
    weft_gpu_layout layout = matrix();
    layout.read_only = true;
    weft__tensor *tensor;
    assert_ok(weft_gpu_export(&tensor, floats(LENGTH, 4), &layout, NULL));
    assert_ok(weft_gpu_import(&copy, tensor, NULL, NULL));
    assert_ok(check_floats(copy, 4));
    assert_fails(add(copy, copy), WEFT_EINVAL, "read-only");
}

static void a_collected_import_is_deleted(void **state) {
    (void)state;
    if (in_worker_contexts()) skip();
    import_and_forget();
    clear_stack();
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    assert_ok(weft_shutdown()); /* which the export would refuse */
    assert_true(weft_gpu_available());
}

static pthread_mutex_t interpreter_lock = PTHREAD_MUTEX_INITIALIZER;

/* As one written in Python does. */
static void delete_under_lock(weft__tensor *tensor) {
    pthread_mutex_lock(&interpreter_lock);
    delete_own(tensor);
    pthread_mutex_unlock(&interpreter_lock);
}

static int import_only(void *tensor) {
    return weft_gpu_import(&(weft_gpu_array *){0}, tensor, NULL, NULL);
}

static void making_room_does_not_wait_for_a_deleter(void **state) {
    (void)state;
    if (in_worker_contexts()) skip();
    static weft__tensor tensor;
    tensor = own_tensor();
    tensor.deleter = delete_under_lock;
    assert_ok(weft_configure("gpu_memory_limit", "8M"));
    pthread_mutex_lock(&interpreter_lock);
    assert_ok(elsewhere(import_only, &tensor));
    for (int i = 0; i < 20; i++) floats(1 << 18, 0);
    pthread_mutex_unlock(&interpreter_lock);
    assert_ok(weft_gc_wait_finalizers());
    assert_int_equal(deletions, 1);
    assert_ok(weft_configure("gpu_memory_limit", "off"));
}

/* A GPU would fault, and be of no more use. */
static void a_slice_of_bytes_is_not_taken_for_floats(void **state) {
    (void)state;
    if (in_worker_contexts()) skip();
    weft__tensor tensor = own_tensor();
    tensor.type = WEFT_GPU_TYPE_UINT;
    tensor.bits = 8;
    tensor.byte_offset = 1;
    weft_gpu_array *array, *view;
    assert_ok(weft_gpu_import(&array, &tensor, NULL, NULL));
    weft_gpu_product product = {sizeof product, {array}, {array}, {floats(1, 0)}, 1, 1, 1};
    assert_fails(weft_gpu_gemm(&product), WEFT_EINVAL, "not aligned");
    assert_fails(weft_gpu_fill(array, &(float){1}, sizeof(float)), WEFT_EINVAL, "not aligned");
    assert_ok(weft_gpu_array_view(&view, array, 3, sizeof(float)));
    assert_ok(weft_gpu_fill(view, &(float){1}, sizeof(float)));
    assert_ok(check_floats(view, 1));
    assert_ok(weft_gpu_array_free(array));
}

static void bad_tensors_are_refused_and_left_alone(void **state) {
    (void)state;
    weft_gpu_array *array = floats(LENGTH, 0);
    weft_gpu_layout layout = matrix();
    weft__tensor good = own_tensor(), bad, *made;
    layout.strides = (int64_t[]){LENGTH, 1};
    assert_fails(weft_gpu_export(&made, array, &layout, NULL), WEFT_EINVAL, "does not fit");
    layout.strides = (int64_t[]){-1, 1};
    assert_fails(weft_gpu_export(&made, array, &layout, NULL), WEFT_EINVAL, "negative");
    layout.strides = (int64_t[]){INT64_MAX / 2, 1};
    assert_fails(weft_gpu_export(&made, array, &layout, NULL), WEFT_EINVAL, "larger");
    layout.bits = 4;
    assert_fails(weft_gpu_export(&made, array, &layout, NULL), WEFT_EINVAL, "4 bits");
    assert_fails(weft_gpu_export(&made, array, NULL, NULL), WEFT_EINVAL, "weft_gpu_layout");

    bad = good;
    bad.major = 2;
    assert_fails(weft_gpu_import(&array, &bad, NULL, NULL), WEFT_ENOTSUP, "DLPack 2");
    bad = good;
    bad.device_type = 1;
    assert_fails(weft_gpu_import(&array, &bad, NULL, NULL), WEFT_EINVAL, "not on a CUDA device");
    bad = good;
    bad.device = 99;
    if (!in_worker_contexts())
        assert_fails(weft_gpu_import(&array, &bad, NULL, NULL), WEFT_ENOGPU, "no GPU 99");
    assert_int_equal(deletions, 0);
    delete_own(&good);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hosts_work_is_ordered_both_ways),
        cmocka_unit_test(a_free_and_a_shutdown_wait_for_the_release),
        cmocka_unit_test(a_graph_records_the_hosts_work),
        cmocka_unit_test(restoring_ends_a_span_that_began_since),
        cmocka_unit_test(a_recording_is_left_only_by_returning),
        cmocka_unit_test(the_cublas_handle_follows_the_task),
        cmocka_unit_test(the_hosts_cublas_modes_end_with_its_span),
        cmocka_unit_test(a_graph_records_the_hosts_work_in_a_loop),
        cmocka_unit_test(misuse_is_named),
        cmocka_unit_test(an_adopted_stream_carries_the_tasks_work),
        cmocka_unit_test(an_export_shares_the_memory_and_orders_both_ways),
        cmocka_unit_test(an_import_is_deleted_once_its_work_is_done),
        cmocka_unit_test(a_collected_import_is_deleted),
        cmocka_unit_test(a_slice_of_bytes_is_not_taken_for_floats),
        cmocka_unit_test(making_room_does_not_wait_for_a_deleter),
        cmocka_unit_test(bad_tensors_are_refused_and_left_alone),
    };
    return run_gpu_tests(tests);
}
