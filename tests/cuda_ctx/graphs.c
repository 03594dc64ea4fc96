/* Recording and replaying graphs. */
#include "tests/cuda_ctx/gpu_test.h"

enum { SIDE = 16, LENGTH = SIDE * SIDE };

/* Adds 1 to each element of an array, from arrays that only the graph keeps alive. */
static int record_increment(void *sum) {
    weft_gpu_array *one;
    int error = make_floats(&one, LENGTH, 1);
    return error ? error : add(sum, one);
}

static void recording_runs_nothing_and_replays_all(void **state) {
    (void)state;
    weft_gpu_array *sum = floats(LENGTH, 0);
    weft_gpu_graph *graph;
    assert_ok(weft_gpu_graph_new(&graph, record_increment, sum));
    assert_ok(check_floats(sum, 0));
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    for (int i = 0; i < 5; i++) assert_ok(weft_gpu_graph_launch(graph));
    assert_ok(check_floats(sum, 5));
    assert_ok(weft_gpu_array_free(sum));
    assert_fails(weft_gpu_graph_launch(graph), WEFT_EINVAL, "freed");
}

static int launch_late(void *graph) {
    int error = hold_up();
    return error ? error : weft_gpu_graph_launch(graph);
}

static void a_replay_is_ordered_like_other_work(void **state) {
    (void)state;
    weft_gpu_array *sum = floats(LENGTH, 0);
    weft_gpu_graph *graph;
    assert_ok(weft_gpu_graph_new(&graph, record_increment, sum));
    assert_ok(elsewhere(launch_late, graph));
    assert_ok(add(sum, sum));
    assert_ok(elsewhere(launch_late, graph));
    assert_ok(check_floats(sum, 3));
}

static int record_nothing(void *unused) { return unused ? -1 : 0; }
static int record_wait(void *array) { return record_increment(array) ? -1 : weft_gpu_sync(); }
static int record_download(void *array) { return check_floats(array, 0); }
static int record_graph(void *graph) { return weft_gpu_graph_new(graph, record_nothing, NULL); }

static void what_cannot_be_recorded_is_refused(void **state) {
    (void)state;
    weft_gpu_array *sum = floats(LENGTH, 0);
    weft_gpu_graph *graph = NULL;
    assert_fails(weft_gpu_graph_new(&graph, record_wait, sum), WEFT_EINVAL, "a wait");
    assert_fails(weft_gpu_graph_new(&graph, record_download, sum), WEFT_EINVAL, "a download");
    assert_fails(weft_gpu_graph_new(&graph, record_graph, &graph), WEFT_EINVAL, "another graph");
    assert_null(graph);
    assert_ok(weft_gpu_graph_new(&graph, record_nothing, NULL));
    assert_fails(weft_gc_free(graph), WEFT_EINVAL, "opaque");
    assert_ok(weft_gpu_graph_launch(graph));
    assert_ok(check_floats(sum, 0));
}

static int read_and_free(void *array) {
    int error = check_floats(array, 2);
    return error ? error : weft_gpu_array_free(array);
}

/* Adds 2 * SIDE to the first array, while another task reads and frees the second. */
static int record_amid_others(void *arg) {
    weft_gpu_array **arrays = arg, *ones;
    int error = make_floats(&ones, LENGTH, 1);
    weft_gpu_product product = {sizeof product, {ones}, {ones},     {arrays[0]}, SIDE,
                                SIDE,           SIDE,   .alpha = 1, .beta = 1,   .tf32 = true};
    if (!error) error = weft_gpu_gemm(&product);
    if (!error) error = elsewhere(read_and_free, arrays[1]);
    weft_gc_collect();
    product.batch = 2;
    product.m = SIDE / 2;
    product.c.batch_stride = LENGTH / 2;
    return error ? error : weft_gpu_gemm(&product);
}

static int record_and_replay(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    int error = 0;
    for (int64_t i = begin; i < end && !error; i++) {
        weft_gpu_array *arrays[2];
        weft_gpu_graph *graph;
        error = make_floats(&arrays[0], LENGTH, (float)i);
        if (!error) error = make_floats(&arrays[1], LENGTH, 2);
        if (!error) error = weft_gpu_graph_new(&graph, record_amid_others, arrays);
        for (int replay = 0; replay < 10 && !error; replay++) error = weft_gpu_graph_launch(graph);
        if (!error) error = check_floats(arrays[0], (float)(i + 10 * 2 * SIDE));
    }
    return error;
}

static void tasks_record_products_at_once(void **state) {
    assert_ok(weft_for(0, 32, record_and_replay, state));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recording_runs_nothing_and_replays_all),
        cmocka_unit_test(a_replay_is_ordered_like_other_work),
        cmocka_unit_test(what_cannot_be_recorded_is_refused),
        cmocka_unit_test(tasks_record_products_at_once),
    };
    return run_gpu_tests(tests);
}
