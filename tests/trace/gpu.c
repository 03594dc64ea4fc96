/* What a trace shows of the GPU. */
#include "tests/cuda_ctx/gpu_test.h"
#include "tests/trace/reader.h"

static int exit_with_no_shutdown(void) {
    weft_gpu_array *array;
    setenv("STAND_IN_ENDS_AT_EXIT", "1", true);
    require(weft_configure("trace", "exit.json") == 0);
    if (!weft_gpu_available()) return 77;
    require(make_floats(&array, 64, 1) == 0 && weft_gpu_sync() == 0);
    exit(0);
}

static int lack_the_timer(void) {
    setenv("STAND_IN_MISSING", "cuEventElapsedTime", true);
    return exit_with_no_shutdown();
}

static void times_are_read_before_the_driver_ends(void **state) {
    (void)state;
    outcome result = run_apart(exit_with_no_shutdown);
    if (WIFEXITED(result.status) && WEXITSTATUS(result.status) == 77) skip();
    assert_int_equal(result.status, 0);
    find(read_trace("exit.json"), "fill");
}

static void shut_down(void) { weft_shutdown(); }

/* The handler runs after the driver's own, when no context can be bound to clean up in. */
static int shut_down_after_the_driver(void) {
    setenv("STAND_IN_ENDS_AT_EXIT", "1", true);
    require(atexit(shut_down) == 0 && weft_configure("trace", "exit.json") == 0);
    if (!weft_gpu_available()) return 77;
    require(hold_up() == 0 && weft_gpu_sync() == 0);
    for (int round = 0; round < 20; round++) require(hold_up() == 0);
    exit(0);
}

static void work_may_be_unfinished_when_the_driver_ends(void **state) {
    (void)state;
    outcome result = run_apart(shut_down_after_the_driver);
    if (WIFEXITED(result.status) && WEXITSTATUS(result.status) == 77) skip();
    if (result.status != 0) fail_msg("status %#x: %s", result.status, result.errors);
    find(read_trace("exit.json"), "idle");
}

static void work_that_cannot_be_timed_is_marked(void **state) {
    (void)state;
    if (!getenv("STAND_IN_MEGABYTES")) skip();
    assert_passes_apart(lack_the_timer);
    find(read_trace("exit.json"), "not timed: fill");
}

static void work_has_its_name_and_the_devices_time(void **state) {
    (void)state;
    weft_gpu_array *to = floats(64, 1), *from = floats(64, 2);
    float values[64] = {0};
    assert_ok(add(to, from) || hold_up() || weft_gpu_sync()); /* which compiles them */
    begin_trace();
    uint64_t before = weft_now();
    assert_ok(weft_gpu_upload(from, values, sizeof values));
    assert_ok(hold_up() || add(to, from) || weft_gpu_copy(from, to) || check_floats(from, 3));
    uint64_t after = weft_now();
    const trace *all = end_trace();

    static const char *const names[] = {"upload", "idle", "add", "copy", "download"};
    const slice *first = find(all, "upload");
    for (size_t index = 0; index < COUNT(names); index++) {
        assert_string_equal(first[index].name, names[index]);
        assert_int_equal(first[index].thread, first->thread);
        if (index > 0) assert_true(first[index - 1].end <= first[index].begin);
        assert_in_range(all->origin + first[index].begin, before, after);
    }
    assert_true(first[1].end - first[1].begin >= (int64_t)(5 * MILLISECOND));
    assert_string_equal(lane_name(all, first->process, 0), "GPU 0");
    assert_string_equal(lane_name(all, first->process, first->thread), "stream");
}

static int add_to_itself(void *array) { return add(array, array); }

static void streams_that_share_an_array_are_in_order(void **state) {
    (void)state;
    weft_gpu_array *array = floats(64, 1);
    begin_trace();
    assert_ok(hold_up() || weft_gpu_fill(array, &(float){2}, sizeof(float)));
    assert_ok(elsewhere(add_to_itself, array) || check_floats(array, 4));
    const trace *all = end_trace();
    assert_int_not_equal(find(all, "add")->thread, find(all, "idle")->thread);
    assert_true(find(all, "add")->end > find(all, "idle")->end);
}

static void *wait_for_the_gpu(void *error) {
    for (int round = 0; round < 4; round++) *(int *)error |= hold_up();
    *(int *)error |= weft_gpu_sync();
    return NULL;
}

static void polling_is_one_wait(void **state) {
    (void)state;
    int error = 0;
    begin_trace();
    assert_ok(run_named("poller", wait_for_the_gpu, &error) || error);
    const trace *all = end_trace();
    size_t waits = count_named(all, "waiting for the GPU");
    assert_in_range(waits, 0, 1); /* none if the task was held up for longer than the GPU */
    assert_int_equal(count_named(all, "poller"), waits + 1);
    if (waits) assert_string_equal(text_of(find(all, "waiting for the GPU"), "name"), "poller");
}

static void a_graph_is_timed_as_a_whole(void **state) {
    (void)state;
    weft_gpu_array *array = floats(64, 1);
    weft_gpu_graph *graph;
    begin_trace();
    assert_ok(weft_gpu_graph_new(&graph, add_to_itself, array));
    assert_ok(weft_gpu_graph_launch(graph) || weft_gpu_graph_launch(graph));
    assert_ok(check_floats(array, 4));
    const trace *all = end_trace();
    assert_int_equal(count_named(all, "graph"), 2);
    assert_int_equal(count_named(all, "add"), 0);
}

static void nothing_is_lost_to_reuse_or_a_restart(void **state) {
    (void)state;
    enum { FILLS = 2500 };
    begin_trace();
    for (int round = 0; round < 2; round++) {
        weft_gpu_array *array = floats(1, 0);
        for (int fill = 1; fill < FILLS; fill++) assert_ok(weft_gpu_fill(array, "", 1));
        assert_ok(weft_shutdown());
    }
    assert_int_equal(count_named(end_trace(), "fill"), 2 * FILLS);
}

static size_t collect_for(int block_size) {
    if (block_size == 32) weft_gc_collect_young();
    return 0;
}

static int keep_the_gpu_busy(void *done) {
    const weft_gpu_kernel *kernel;
    int error = weft_gpu_kernel_get(&kernel, "extern \"C\" __global__ void none() {}", "none");
    while (!error && !*(atomic_bool *)done) {
        weft_gpu_array *array;
        weft_gpu_graph *graph;
        unsigned block_size;
        error = make_floats(&array, 64, 1) || weft_gpu_graph_new(&graph, add_to_itself, array) ||
                weft_gpu_occupancy(kernel, collect_for, &block_size) ||
                weft_gpu_graph_launch(graph) || check_floats(array, 2);
    }
    *(atomic_bool *)done = true;
    return error;
}

static void traces_begin_and_end_beside_captures_and_callbacks(void **state) {
    (void)state;
    static atomic_bool done;
    static errand others[3];
    for (errand *each = others; each < others + COUNT(others); each++) {
        *each = (errand){keep_the_gpu_busy, &done};
        assert_ok(start_errand(each));
    }
    for (size_t graphs = 0; graphs < 20 && !done;) {
        begin_trace();
        assert_ok(weft_sleep(20 * MILLISECOND) || check_floats(floats(64, 1), 1));
        const trace *all = end_trace();
        graphs += count_named(all, "graph");
        assert_int_equal(count_named(all, "not timed: graph"), 0);
    }
    done = true;
    for (size_t index = 0; index < COUNT(others); index++) assert_ok(finish_errand(&others[index]));
}

int main(void) {
    const struct CMUnitTest apart[] = {
        cmocka_unit_test(times_are_read_before_the_driver_ends),
        cmocka_unit_test(work_may_be_unfinished_when_the_driver_ends),
        cmocka_unit_test(work_that_cannot_be_timed_is_marked)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_has_its_name_and_the_devices_time),
        cmocka_unit_test(streams_that_share_an_array_are_in_order),
        cmocka_unit_test(polling_is_one_wait),
        cmocka_unit_test(a_graph_is_timed_as_a_whole),
        cmocka_unit_test(traces_begin_and_end_beside_captures_and_callbacks),
        cmocka_unit_test(nothing_is_lost_to_reuse_or_a_restart)};
    if (cmocka_run_group_tests(apart, enter_scratch, leave_scratch)) return 1;
    if (!can_start()) return 77;
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch) || weft_shutdown();
}
