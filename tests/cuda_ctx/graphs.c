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

typedef struct loop {
    weft_schedule schedule;
    weft_gpu_array *sum;
    weft_task *recorder;
    atomic_int stolen;
} loop;

/* Adds 1 + SIDE to the sum for each iteration. The caller's own wait until a thief has had one. */
static int add_in_body(int64_t begin, int64_t end, void *arg) {
    loop *self = arg;
    self->stolen += weft_self() != self->recorder;
    while (!self->stolen) weft_sleep(100000);
    weft_gpu_array *ones;
    int error = make_floats(&ones, LENGTH, 1);
    weft_gpu_product product = {sizeof product, {ones}, {ones},     {self->sum}, SIDE,
                                SIDE,           SIDE,   .alpha = 1, .beta = 1};
    for (int64_t i = begin; i < end && !error; i++)
        error = add(self->sum, ones) || weft_gpu_gemm(&product);
    return error;
}

static int nest_loop(int64_t begin, int64_t end, void *arg) {
    return weft_for(4 * begin, 4 * end, add_in_body, arg);
}

static int record_loops(void *arg) {
    return weft_for_with(0, 8, nest_loop, arg,
                         &(weft_loop_options){sizeof(weft_loop_options), ((loop *)arg)->schedule});
}

static void a_loops_work_is_recorded_wherever_it_runs(void **state) {
    (void)state;
    for (weft_schedule schedule = 0; schedule <= WEFT_SCHEDULE_GREEDY; schedule++) {
        loop nested = {schedule, floats(LENGTH, 0), weft_self()};
        weft_gpu_graph *graph;
        assert_ok(weft_gpu_graph_new(&graph, record_loops, &nested));
        assert_ok(check_floats(nested.sum, 0));
        weft_gc_collect();
        for (int i = 0; i < 2; i++) assert_ok(weft_gpu_graph_launch(graph));
        assert_ok(check_floats(nested.sum, 2 * 8 * 4 * (1 + SIDE)));
    }
}

/* A fork that makes a first GPU call on a thief, and then calls fn once it is let go. */
typedef struct held_fork {
    weft_job job;
    int (*fn)(void *sum);
    weft_gpu_array *sum;
    atomic_bool started, let_go;
    int error;
} held_fork;

static void run_held(weft_task *task, weft_job *job) {
    (void)task;
    held_fork *self = (held_fork *)job;
    weft_gpu_available();
    for (self->started = true; !self->let_go;) weft_sleep(100000);
    self->error = self->fn(self->sum);
}

static int start_fork(void *arg) {
    held_fork *self = arg;
    weft_fork(weft_self(), &self->job, run_held);
    while (!self->started) weft_sleep(100000);
    return 0;
}

static int finish_fork(void *arg) {
    held_fork *self = arg;
    self->let_go = true;
    weft_join(weft_self(), &self->job);
    return self->error;
}

static int start_and_finish(void *fork) { return start_fork(fork) ? -1 : finish_fork(fork); }

static void a_forks_work_is_recorded_or_refused_like_the_callers(void **state) {
    (void)state;
    weft_gpu_array *sum = floats(LENGTH, 0);
    weft_gpu_graph *graph;
    assert_int_equal(
        weft_gpu_graph_new(&graph, start_and_finish, &(held_fork){.fn = record_download, sum}),
        WEFT_EINVAL);
    assert_ok(
        weft_gpu_graph_new(&graph, start_and_finish, &(held_fork){.fn = record_increment, sum}));
    assert_ok(check_floats(sum, 0));
    assert_ok(weft_gpu_graph_launch(graph));
    assert_ok(check_floats(sum, 1));
}

static int increment_elsewhere(void *sum) { return elsewhere(record_increment, sum); }

static void work_from_outside_the_recording_runs_at_once(void **state) {
    (void)state;
    weft_gpu_array *sum = floats(LENGTH, 0);
    weft_gpu_graph *graphs[3];
    held_fork older = {.fn = record_increment, sum}, outlasting = older;
    assert_ok(start_fork(&older));
    assert_ok(weft_gpu_graph_new(&graphs[0], finish_fork, &older));
    assert_ok(weft_gpu_graph_new(&graphs[1], start_fork, &outlasting));
    assert_ok(finish_fork(&outlasting));
    assert_ok(weft_gpu_graph_new(&graphs[2], increment_elsewhere, sum));
    assert_ok(check_floats(sum, 3));
    for (size_t i = 0; i < COUNT(graphs); i++) assert_ok(weft_gpu_graph_launch(graphs[i]));
    assert_ok(check_floats(sum, 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recording_runs_nothing_and_replays_all),
        cmocka_unit_test(a_replay_is_ordered_like_other_work),
        cmocka_unit_test(what_cannot_be_recorded_is_refused),
        cmocka_unit_test(tasks_record_products_at_once),
        cmocka_unit_test(a_loops_work_is_recorded_wherever_it_runs),
        cmocka_unit_test(a_forks_work_is_recorded_or_refused_like_the_callers),
        cmocka_unit_test(work_from_outside_the_recording_runs_at_once),
    };
    return run_gpu_tests(tests);
}
