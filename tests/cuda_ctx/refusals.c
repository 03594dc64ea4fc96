/* A driver that cannot serve, or can only in part. The tests go from the worst driver to the best,
 * since what has once been loaded stays. */
#include "tests/cuda_ctx/gpu_test.h"
#include <pthread.h>

static int end_thread(void *unused) { pthread_exit(unused); }

static int unwind_from_a_recording(void) {
    return weft_gpu_graph_new(&(weft_gpu_graph *){0}, end_thread, NULL);
}

/* The end of a thread unwinds as an exception does. This needs a process where Weft has not
 * started. */
static void unwinding_from_a_recording_is_reported(void **state) {
    (void)state;
    outcome result = run_apart(unwind_from_a_recording);
    assert_int_not_equal(result.status, 0);
    assert_non_null(strstr(result.errors, "the recording of a graph"));
}

static void restart_with(const char *missing, const char *init_result) {
    assert_ok(weft_shutdown());
    setenv("STAND_IN_MISSING", missing, 1);
    setenv("STAND_IN_INIT_RESULT", init_result, 1);
}

static void assert_no_gpu(const char *words) {
    assert_false(weft_gpu_available());
    assert_fails(weft_gpu_sync(), WEFT_ENOGPU, words);
    assert_null(strchr(weft_last_error(), '\n'));
}

static void a_driver_without_a_needed_entry_is_refused(void **state) {
    (void)state;
    restart_with("cuMemPoolCreate", "0");
    assert_no_gpu("lacks cuMemPoolCreate");
}

static void a_driver_that_does_not_start_says_why(void **state) {
    (void)state;
    restart_with("cuFuncGetParamInfo", "100");
    assert_no_gpu("finds no GPU");
    restart_with("", "803");
    assert_no_gpu("CUDA error 803");
}

static int record_doubling(void *array) { return add(array, array); }

/* cuFuncGetParamInfo is still missing too. */
static void a_missing_entry_disables_only_its_feature(void **state) {
    (void)state;
    restart_with("cuGraphLaunch", "0");
    weft_gpu_array *array = floats(4, 1);
    weft_gpu_graph *graph;
    assert_fails(weft_gpu_graph_new(&graph, record_doubling, array), WEFT_ENOTSUP, "cuGraphLaunch");
    assert_ok(record_doubling(array));
    assert_ok(check_floats(array, 2));
    assert_ok(weft_shutdown());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unwinding_from_a_recording_is_reported),
        cmocka_unit_test(a_driver_without_a_needed_entry_is_refused),
        cmocka_unit_test(a_driver_that_does_not_start_says_why),
        cmocka_unit_test(a_missing_entry_disables_only_its_feature),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
