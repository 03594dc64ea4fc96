/* Using Weft while the host captures a graph in CUDA's default mode, as PyTorch does. */
#include "tests/cuda_ctx/host.h"

enum { GLOBAL_MODE = 0, LARGE = 1 << 18 };

typedef struct capture {
    void *stream;
    weft__tensor target;
} capture;

static capture begin_capture(void *stream) {
    capture self = {stream, own_tensor()};
    assert_int_equal(((int (*)(void *, int))driver("cuStreamBeginCapture"))(stream, GLOBAL_MODE),
                     0);
    assert_ok(host_fill(self.target.data, 7, stream));
    return self;
}

/* Ends the capture, and checks that its graph does what the host put in it. */
static void finish_capture(capture *self) {
    void *graph, *executable;
    int (*instantiate)(void **, void *, uint64_t) = driver_of(11040, "cuGraphInstantiateWithFlags");
    assert_int_equal(((int (*)(void *, void **))driver("cuStreamEndCapture"))(self->stream, &graph),
                     0);
    assert_int_equal(instantiate(&executable, graph, 0), 0);
    assert_int_equal(((int (*)(void *, void *))driver("cuGraphLaunch"))(executable, self->stream),
                     0);
    assert_int_equal(call_with("cuStreamSynchronize", self->stream), 0);
    assert_int_equal(call_with("cuGraphExecDestroy", executable), 0);
    assert_int_equal(call_with("cuGraphDestroy", graph), 0);
    delete_own(&self->target);
    assert_true(last_values[0] == 7 && last_values[LENGTH - 1] == 7);
}

static int record_doubling(void *array) { return add(array, array); }

static int use_everything(void *unused) {
    (void)unused;
    weft_gpu_array *large, *pinned, *one, *square;
    weft_gpu_graph *graph;
    int error =
        make_floats(&large, LARGE, 1) || weft_gpu_graph_new(&graph, record_doubling, large) ||
        weft_gpu_graph_launch(graph) || hold_up() || hold_up() || check_floats(large, 2) ||
        weft_gpu_array_new_pinned(&pinned, LARGE * sizeof(float)) || weft_gpu_copy(pinned, large) ||
        check_floats(pinned, 2) || weft_gpu_array_free(pinned) || weft_gpu_array_free(large) ||
        make_floats(&large, LARGE, 1) || make_floats(&one, 1, 3) || make_floats(&square, 1, 0);
    if (error) return error;
    weft_gpu_product product = {sizeof product, {one}, {one}, {square}, 1, 1, 1, .alpha = 1};
    large = NULL;
    weft_gc_collect();
    return weft_gpu_gemm(&product) || check_floats(square, 9) || weft_gc_wait_finalizers();
}

static void a_capture_survives_all_that_weft_does(void **state) {
    (void)state;
    capture taking = begin_capture(host_stream());
    assert_ok(use_everything(NULL));
    assert_ok(elsewhere(use_everything, NULL));
    finish_capture(&taking);
    assert_int_equal(call_with("cuStreamDestroy", taking.stream), 0);

    int mode = GLOBAL_MODE; /* the thread's own mode is as it was */
    assert_int_equal(call_with("cuThreadExchangeStreamCaptureMode", &mode), 0);
    assert_int_equal(mode, GLOBAL_MODE);
}

static int read_back(void *array) { return check_floats(array, 1); }

static void a_captured_stream_is_refused_and_left_alone(void **state) {
    (void)state;
    weft_gpu_array *array = floats(LENGTH, 1), *made;
    weft_gpu_layout layout = matrix();
    weft__tensor *lent, *refused, theirs = own_tensor();
    void *stream = host_stream();
    assert_ok(weft_gpu_export(&lent, floats(LENGTH, 1), &layout, stream));
    capture taking = begin_capture(stream);
    assert_fails(weft_gpu_stream_adopt(stream), WEFT_EINVAL, "capturing");
    assert_fails(weft_gpu_export(&refused, array, &layout, stream), WEFT_EINVAL, "capturing");
    if (!in_worker_contexts())
        assert_fails(weft_gpu_import(&made, &theirs, stream, NULL), WEFT_EINVAL, "capturing");
    lent->deleter(lent);
    assert_ok(read_back(array));
    finish_capture(&taking);
    delete_own(&theirs);
    assert_int_equal(call_with("cuStreamDestroy", stream), 0);
}

static void a_capture_on_an_adopted_stream_is_left_alone(void **state) {
    (void)state;
    void *stream = host_stream();
    assert_ok(weft_gpu_stream_adopt(stream));
    weft_gpu_array *array = floats(LENGTH, 1), *large = floats(LARGE, 1), *made;
    capture taking = begin_capture(stream);
    assert_fails(weft_gpu_fill(array, "", 1), WEFT_EINVAL, "capturing");
    assert_fails(weft_gpu_array_new(&made, LARGE), WEFT_EINVAL, "capturing");
    assert_fails(weft_gpu_sync(), WEFT_EINVAL, "capturing");
    assert_fails(elsewhere(read_back, array), WEFT_EINVAL, "capturing");
    assert_fails(weft_gpu_stream_disown(), WEFT_EINVAL, "capturing");
    assert_ok(weft_gpu_array_free(large)); /* the stand-in checks at the end that it was freed */
    finish_capture(&taking);
    assert_ok(elsewhere(read_back, array));
    assert_ok(weft_gpu_stream_disown());
    assert_int_equal(call_with("cuStreamDestroy", stream), 0);
}

static int read_late(void *array) {
    weft_gpu_array *sum;
    return hold_up() || make_floats(&sum, LARGE, 0) || add(sum, array) || weft_gpu_array_free(sum);
}

static void an_array_used_on_two_streams_is_freed_after_the_capture(void **state) {
    (void)state;
    void *stream = host_stream();
    weft_gpu_array *shared = floats(LARGE, 1);
    assert_ok(elsewhere(read_late, shared));
    assert_ok(weft_gpu_stream_adopt(stream));
    assert_ok(read_late(shared));
    capture taking = begin_capture(stream);
    assert_ok(weft_gpu_array_free(shared)); /* the stand-in checks at the end that it was freed */
    finish_capture(&taking);
    assert_ok(weft_gpu_stream_disown());
    assert_int_equal(call_with("cuStreamDestroy", stream), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_capture_survives_all_that_weft_does),
        cmocka_unit_test(a_captured_stream_is_refused_and_left_alone),
        cmocka_unit_test(a_capture_on_an_adopted_stream_is_left_alone),
        cmocka_unit_test(an_array_used_on_two_streams_is_freed_after_the_capture),
    };
    return run_gpu_tests(tests);
}
