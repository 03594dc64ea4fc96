/* The GPU among the rest: waits, a host's contexts, shutdown, fork and faults. */
#include "tests/cuda_ctx/gpu_test.h"
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static void a_host_keeps_its_own_context(void **state) {
    (void)state;
    int (*create)(void **, unsigned, int) = driver("cuCtxCreate");
    int (*current)(void **) = driver("cuCtxGetCurrent");
    int (*destroy)(void *) = driver("cuCtxDestroy");
    weft_gpu_array *sum = floats(8, 1);
    void *own, *after;
    assert_int_equal(create(&own, 0, 0), 0);
    assert_ok(add(sum, floats(8, 2)));
    assert_ok(check_floats(sum, 3));
    assert_int_equal(current(&after), 0);
    assert_ptr_equal(after, own);
    assert_int_equal(destroy(own), 0);
    assert_ok(check_floats(sum, 3));
}

static weft_gpu_array *shared;
static weft_gpu_graph *shared_graph;
static atomic_int arrivals;

static int record_doubling(void *array) { return add(array, array); }

/* Each keeps its thread until all have one, so they are on different workers. */
static int read_shared(void *context) {
    for (arrivals++; arrivals < 4;) weft_gc_safepoint();
    weft_gpu_array *own;
    int error = make_floats(&own, 8, 1);
    if (!error) error = add(own, shared);
    if (!error) error = weft_gpu_graph_launch(shared_graph);
    if (!error) error = weft_gpu_acquire(NULL, 0, NULL);
    if (!error) error = weft_gpu_handle(WEFT_GPU_HANDLE_CONTEXT, context);
    if (!error) error = weft_gpu_release();
    return error ? error : check_floats(own, 3);
}

static void workers_have_contexts_as_set_and_share_data(void **state) {
    (void)state;
    void *contexts[4];
    errand readers[4];
    weft_gpu_array *doubled = floats(8, 1);
    assert_ok(weft_gpu_graph_new(&shared_graph, record_doubling, doubled));
    assert_ok(hold_up());
    shared = floats(8, 2);
    for (int i = 0; i < 4; i++) {
        readers[i] = (errand){read_shared, &contexts[i]};
        assert_ok(start_errand(&readers[i]));
    }
    int differing = 0;
    for (int i = 0; i < 4; i++) {
        assert_ok(finish_errand(&readers[i]));
        differing += contexts[i] != contexts[0];
    }
    assert_int_equal(differing > 0, in_worker_contexts());
    assert_in_range(stat_of("gpu.contexts"), 1, in_worker_contexts() ? 4 : 1);
    assert_ok(check_floats(doubled, 16));
    assert_fails(weft_configure("gpu_contexts", in_worker_contexts() ? "primary" : "worker"),
                 WEFT_EBUSY, "gpu_contexts");
}

static int record_shutdown(void *array) {
    if (weft_shutdown() != WEFT_EBUSY) return weft_fail(WEFT_EGPU, "a shutdown went ahead");
    return add(array, array);
}

static void a_shutdown_releases_the_gpu_and_outdates_handles(void **state) {
    (void)state;
    static const char source[] = "extern \"C\" __global__ void nothing() {}";
    const weft_gpu_kernel *kernel;
    weft_gpu_array *array = floats(8, 1);
    weft_gpu_graph *graph;
    assert_ok(weft_gpu_kernel_get(&kernel, source, "nothing"));
    assert_ok(weft_gpu_graph_new(&graph, record_shutdown, array));
    assert_ok(hold_up());
    assert_ok(weft_gpu_graph_launch(graph));
    assert_ok(weft_shutdown());

    int (*context_state)(int, unsigned *, int *) = driver("cuDevicePrimaryCtxGetState");
    int active;
    assert_int_equal(context_state(0, &(unsigned){0}, &active), 0);
    assert_false(active);
    assert_int_equal(stat_of("gpu.bytes"), 0);

    assert_fails(check_floats(array, 2), WEFT_ECLOSED, "array was made before a shutdown");
    assert_fails(weft_gpu_array_free(array), WEFT_ECLOSED, "array");
    assert_fails(weft_gpu_graph_launch(graph), WEFT_ECLOSED, "graph");
    assert_fails(weft_gpu_launch(kernel, &(weft_gpu_shape){0}, NULL, 0), WEFT_ECLOSED, "kernel");
    assert_ok(launch_named(source, "nothing", (weft_gpu_shape){0}, NULL, 0));
    assert_ok(check_floats(floats(8, 4), 4));
}

static atomic_int waiting, most_waiting;

static int wait_long(void *array) {
    int error = hold_up();
    if (!error) error = add(array, array);
    int now = ++waiting;
    if (now > most_waiting) most_waiting = now;
    if (!error) error = weft_gpu_sync();
    waiting--;
    return error;
}

static void one_thread_serves_many_waiting_tasks(void **state) {
    (void)state;
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("threads", "1"));
    errand errands[8];
    for (size_t i = 0; i < COUNT(errands); i++) errands[i] = (errand){wait_long, floats(8, 1)};
    assert_ok(wait_long(floats(8, 1))); /* so that none of them waits for the compiler */
    for (size_t i = 0; i < COUNT(errands); i++) assert_ok(start_errand(&errands[i]));
    for (size_t i = 0; i < COUNT(errands); i++) assert_ok(finish_errand(&errands[i]));
    assert_true(most_waiting > 1);
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("threads", "4"));
}

static weft_semaphore pinned, may_unpin;

static int pin_and_wait(void *unused) {
    (void)unused;
    int error = weft_pin();
    weft_semaphore_release(&pinned, 1);
    weft_semaphore_acquire(&may_unpin);
    return error;
}

static int record_failure(void *unused) {
    (void)unused;
    return weft_fail(WEFT_EIO, "the host's own reason");
}

/* Opens the device, loads a kernel, makes a graph and copies more than fits in staging. */
static int make_slow_calls(void *unused) {
    weft_gpu_array *array;
    weft_gpu_graph *graph;
    int error = make_floats(&array, 1 << 16, 1);
    if (!error) error = weft_gpu_graph_new(&graph, record_doubling, array);
    if (!error) error = weft_gpu_graph_launch(graph);
    if (!error) error = check_floats(array, 2);
    return error ? error : weft_gpu_graph_new(&graph, record_failure, unused);
}

static void slow_calls_need_no_spare_thread(void **state) {
    (void)state;
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("max_threads", "8"));
    errand pinners[8];
    for (size_t i = 0; i < COUNT(pinners); i++) {
        pinners[i] = (errand){pin_and_wait};
        assert_ok(start_errand(&pinners[i]));
        assert_ok(weft_semaphore_acquire(&pinned));
    }
    assert_fails(elsewhere(make_slow_calls, NULL), WEFT_EIO, "the host's own reason");
    assert_ok(weft_semaphore_release(&may_unpin, COUNT(pinners)));
    for (size_t i = 0; i < COUNT(pinners) - 1; i++) assert_ok(finish_errand(&pinners[i]));
    assert_fails(finish_errand(&pinners[COUNT(pinners) - 1]), WEFT_ENOMEM, "max_threads");
    assert_ok(weft_configure("max_threads", "4096"));
}

static int work_while_canceled(void *array) {
    weft_cancel(weft_self());
    int error = hold_up();
    if (!error) error = add(array, array);
    if (!error) error = check_floats(array, 2);
    return error || weft_canceled() ? error : weft_fail(WEFT_EGPU, "no longer canceled");
}

static void waits_ignore_cancellation_and_leave_it_standing(void **state) {
    (void)state;
    assert_ok(elsewhere(work_while_canceled, floats(8, 1)));
}

static int raise_flag(void *flag) { return weft_gpu_fill(flag, &(float){1}, sizeof(float)); }

/* The kernel looks past its view, and ends only when the other one has been written. */
static void separate_views_do_not_wait_for_each_other(void **state) {
    (void)state;
    if (!on_stand_in()) skip(); /* a GPU does not promise to run two streams at once */
    static const char source[] = "extern \"C\" __global__ void watch(volatile float *own) {\n"
                                 "    while (own[1] == 0) __nanosleep(100000);\n"
                                 "    own[0] = own[1];\n"
                                 "}\n";
    weft_gpu_array *array = floats(2, 0), *own, *flag;
    assert_ok(weft_gpu_array_view(&own, array, 0, sizeof(float)));
    assert_ok(weft_gpu_array_view(&flag, array, sizeof(float), sizeof(float)));
    assert_ok(weft_gpu_sync());
    assert_ok(launch_named(source, "watch", (weft_gpu_shape){0}, &(weft_gpu_arg){.write = own}, 1));
    assert_ok(elsewhere(raise_flag, flag));
    assert_ok(check_floats(array, 1));
}

static void a_forked_child_is_refused(void **state) {
    (void)state;
    weft_gpu_array *array = floats(8, 1);
    pid_t child = fork();
    if (child == 0)
        _exit(raise_flag(array) != WEFT_ENOGPU || !strstr(weft_last_error(), "forked child"));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(check_floats(array, 1));
}

static int read_back(void *array) { return check_floats(array, 1); }

/* The GPU may be of no more use to this process, so this comes last. */
static void a_fault_wakes_every_waiter(void **state) {
    (void)state;
    const weft_gpu_kernel *kernel;
    weft_gpu_array *array = floats(8, 1);
    assert_ok(weft_gpu_kernel_get(
        &kernel, "extern \"C\" __global__ void fault(float *) { __trap(); }", "fault"));
    for (int i = 0; i < 3; i++) assert_ok(hold_up());
    assert_ok(weft_gpu_launch(kernel, &(weft_gpu_shape){0}, &(weft_gpu_arg){.write = array}, 1));
    errand readers[] = {{read_back, array}, {read_back, array}, {read_back, array}};
    for (size_t i = 0; i < COUNT(readers); i++) assert_ok(start_errand(&readers[i]));
    assert_fails(weft_gpu_sync(), WEFT_EGPU, "CUDA error");
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_fails(finish_errand(&readers[i]), WEFT_EGPU, "CUDA error");
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    assert_fails(weft_gpu_fill(array, "", 1), WEFT_EGPU, "weft_gpu_fill in task");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_keeps_its_own_context),
        cmocka_unit_test(workers_have_contexts_as_set_and_share_data),
        cmocka_unit_test(a_shutdown_releases_the_gpu_and_outdates_handles),
        cmocka_unit_test(one_thread_serves_many_waiting_tasks),
        cmocka_unit_test(slow_calls_need_no_spare_thread),
        cmocka_unit_test(waits_ignore_cancellation_and_leave_it_standing),
        cmocka_unit_test(separate_views_do_not_wait_for_each_other),
        cmocka_unit_test(a_forked_child_is_refused),
        cmocka_unit_test(a_fault_wakes_every_waiter),
    };
    return run_gpu_tests(tests);
}
