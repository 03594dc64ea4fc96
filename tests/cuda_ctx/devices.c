/* Several devices, chosen by each task. */
#include "tests/cuda_ctx/gpu_test.h"

enum { LENGTH = 64 };

static int device_count(void) {
    int count;
    assert_ok(weft_gpu_count(&count));
    return count;
}

static void need_two_devices(void) {
    if (device_count() < 2) skip();
}

static int select_default(void **state) {
    (void)state;
    return weft_gpu_select(WEFT_GPU_DEFAULT);
}

static void counting_and_selecting_open_no_other_device(void **state) {
    (void)state;
    assert_ok(weft_shutdown());
    int last = device_count() - 1;
    assert_int_equal(stat_of("gpu.contexts"), 0);
    assert_ok(weft_gpu_select(last));
    assert_int_equal(device_info().device, last);
    assert_ok(check_floats(floats(LENGTH, 1), 1));
    assert_int_equal(stat_of("gpu.contexts"), 1);

    assert_fails(weft_gpu_select(last + 1), WEFT_ENOGPU, "there is no GPU");
    assert_fails(weft_gpu_select(INT32_MAX), WEFT_ENOGPU, "there is no GPU");
    assert_fails(weft_gpu_select(-2), WEFT_EINVAL, "not a device");
    assert_int_equal(device_info().device, last);
}

static void the_setting_is_the_default(void **state) {
    (void)state;
    assert_ok(weft_configure("gpu_device", "100"));
    assert_false(weft_gpu_available());
    assert_fails(weft_gpu_array_new(&(weft_gpu_array *){0}, 1), WEFT_ENOGPU, "no GPU 100");
    if (device_count() > 1) {
        assert_ok(weft_configure("gpu_device", "1"));
        assert_int_equal(device_of(floats(1, 0)), 1);
    }
    assert_ok(weft_configure("gpu_device", "0"));
    assert_int_equal(device_of(floats(1, 0)), 0);
}

static int record_doubling(void *array) { return add(array, array); }
static int record_selection(void *unused) { return unused ? 0 : weft_gpu_select(0); }

static void arrays_and_graphs_stay_on_their_device(void **state) {
    (void)state;
    need_two_devices();
    weft_gpu_array *first = floats(LENGTH, 1);
    weft_gpu_graph *graph;
    assert_ok(weft_gpu_graph_new(&graph, record_doubling, first));
    assert_ok(weft_gpu_select(1));
    assert_fails(add(floats(LENGTH, 1), first), WEFT_EINVAL,
                 "on GPU 0, but the task has selected GPU 1");
    assert_fails(check_floats(first, 1), WEFT_EINVAL, "on GPU 0");
    weft_gpu_array *pinned;
    assert_ok(weft_gpu_array_new_pinned(&pinned, LENGTH * sizeof(float)));
    assert_fails(weft_gpu_copy(pinned, first), WEFT_EINVAL, "on GPU 0");
    assert_fails(weft_gpu_graph_launch(graph), WEFT_EINVAL, "for GPU 0");
    assert_fails(weft_gpu_graph_new(&graph, record_selection, NULL), WEFT_EINVAL, "recording");
    assert_ok(weft_gpu_array_free(first));
}

static void copies_cross_devices_in_order(void **state) {
    (void)state;
    need_two_devices();
    weft_gpu_array *first = floats(LENGTH, 1);
    assert_ok(hold_up());
    assert_ok(add(first, first));
    assert_ok(weft_gpu_select(1));
    weft_gpu_array *second = floats(LENGTH, 0);
    assert_ok(weft_gpu_copy(second, first));
    assert_ok(weft_gpu_array_free(first));
    assert_ok(add(second, second)); /* the same kernel, compiled for this device */
    assert_ok(check_floats(second, 4));
}

static void a_sync_waits_for_every_device(void **state) {
    (void)state;
    need_two_devices();
    weft_gpu_array *flag;
    void *data;
    assert_ok(weft_gpu_array_new_pinned(&flag, sizeof(float)));
    assert_ok(weft_gpu_array_data(flag, &data));
    assert_ok(weft_gpu_select(1));
    assert_ok(hold_up());
    assert_ok(weft_gpu_fill(flag, &(float){7}, sizeof(float)));
    assert_ok(weft_gpu_select(0));
    assert_ok(weft_gpu_sync());
    assert_true(*(float *)data == 7);
    weft_gc_keep_alive(flag);
}

static int double_ranges(int64_t begin, int64_t end, void *arrays) {
    int error = weft_sleep(1000000); /* so that ranges are stolen */
    for (int64_t i = begin; i < end && !error; i++)
        error = record_doubling(((weft_gpu_array **)arrays)[i]);
    return error;
}

static void loops_and_new_tasks_inherit_the_device(void **state) {
    (void)state;
    need_two_devices();
    weft_gpu_array *arrays[16];
    assert_ok(weft_gpu_select(1));
    for (size_t i = 0; i < COUNT(arrays); i++) arrays[i] = floats(LENGTH, 1);
    assert_ok(weft_for(0, COUNT(arrays), double_ranges, arrays));
    for (size_t i = 0; i < COUNT(arrays); i++) {
        assert_ok(elsewhere(record_doubling, arrays[i]));
        assert_ok(check_floats(arrays[i], 4));
    }
}

static int work_on_each(int64_t begin, int64_t end, void *count) {
    int error = 0;
    for (int64_t i = begin; i < end && !error; i++) {
        weft_gpu_array *array = NULL;
        int device = (int)i % *(int *)count;
        error = weft_gpu_select(device);
        if (!error) error = make_floats(&array, LENGTH, (float)i);
        weft_yield();
        if (!error) error = record_doubling(array);
        if (!error) error = check_floats(array, 2 * (float)i);
        if (!error && device_of(array) != device)
            error = weft_fail(WEFT_EGPU, "iteration %d was on the wrong device", (int)i);
    }
    return error;
}

static void each_iteration_may_choose(void **state) {
    (void)state;
    int count = device_count();
    assert_ok(weft_for(0, 200, work_on_each, &count));
    assert_in_range(stat_of("gpu.contexts"), count, count * (in_worker_contexts() ? 4 : 1));
}

static int allocate_rest(void *size) {
    int error = weft_gpu_select(1);
    return error ? error : weft_gpu_array_new(&(weft_gpu_array *){0}, *(size_t *)size);
}

static void the_limit_is_for_each_device(void **state) {
    (void)state;
    need_two_devices();
    size_t size = 6 << 20;
    weft_gpu_array *held;
    assert_ok(weft_configure("gpu_memory_limit", "8M"));
    assert_ok(weft_gpu_array_new(&held, size));
    assert_ok(elsewhere(allocate_rest, &size));
    assert_ok(weft_gpu_array_free(held));
    assert_ok(weft_configure("gpu_memory_limit", "off"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(counting_and_selecting_open_no_other_device, select_default),
        cmocka_unit_test(the_setting_is_the_default),
        cmocka_unit_test_teardown(arrays_and_graphs_stay_on_their_device, select_default),
        cmocka_unit_test_teardown(copies_cross_devices_in_order, select_default),
        cmocka_unit_test_teardown(a_sync_waits_for_every_device, select_default),
        cmocka_unit_test_teardown(loops_and_new_tasks_inherit_the_device, select_default),
        cmocka_unit_test_teardown(each_iteration_may_choose, select_default),
        cmocka_unit_test(the_limit_is_for_each_device),
    };
    return run_gpu_tests(tests);
}
