/* Real libraries call back: qsort, pthread_create and libuv. CUDA's occupancy query does so in the
 * threaded-training scenario. */
#include "helpers.h"
#include <pthread.h>
#include <uv.h>

static int compare(const int *a, const int *b, const int *direction) {
    return *direction * ((*a > *b) - (*a < *b));
}

static void compare_for_interpreter(const weft_signature *signature, void *result,
                                    void *const *arguments, void *direction) {
    (void)signature;
    *(int *)result = compare(*(int **)arguments[0], *(int **)arguments[1], direction);
}

static void qsort_takes_a_closure(void **state) {
    (void)state;
    for (unsigned flags = 0; flags <= (WEFT_CFUNCTION_RAW | WEFT_CFUNCTION_HANDLER); flags++) {
        int descending = -1, numbers[] = {2, 5, 1, 4, 3}, sorted[] = {5, 4, 3, 2, 1};
        weft_fn target =
            flags & WEFT_CFUNCTION_HANDLER ? (weft_fn)compare_for_interpreter : (weft_fn)compare;
        weft_fn code = cfunction_of("i32(ptr,ptr)", target, &descending, flags);
        qsort(numbers, 5, sizeof *numbers, (int (*)(const void *, const void *))code);
        assert_memory_equal(numbers, sorted, sizeof sorted);
        assert_ok(weft_cfunction_free(code));
    }
}

/* What only a managed target may do. */
static void count_in_heap(int **counter) {
    int *next = weft_gc_alloc_data(sizeof *next);
    *next = **counter + 1;
    if (weft_sleep(1000) == 0) *counter = next;
    weft_gc_collect();
}

static int **new_counter(void) {
    int **counter = weft_gc_alloc(sizeof *counter);
    *counter = weft_gc_alloc(sizeof **counter);
    return counter;
}

static void *start_thread(void *argument, int **counter) {
    count_in_heap(counter);
    return argument;
}

static void a_thread_starts_in_a_closure(void **state) {
    int **counter = new_counter();
    weft_fn code = tied_of("ptr(ptr)", (weft_fn)start_thread, counter, 0);
    pthread_t thread;
    void *result = NULL;
    assert_int_equal(pthread_create(&thread, NULL, (void *(*)(void *))code, state), 0);
    pthread_join(thread, &result);
    assert_ptr_equal(result, state);
    assert_int_equal(**counter, 1);
}

static void on_timer(uv_timer_t *timer, int **counter) {
    count_in_heap(counter);
    if (**counter == 3) uv_close((uv_handle_t *)timer, NULL);
}

static void on_work(uv_work_t *work, int **counter) {
    (void)work;
    count_in_heap(counter);
}

static void after_work(uv_work_t *work, int status, int **counter) {
    if (status == 0) on_work(work, counter);
}

static void run_loop(void *loop) { uv_run(loop, UV_RUN_DEFAULT); }

/* The host's own loop, in a blocking region, and a thread of libuv's pool. */
static void libuv_calls_closures(void **state) {
    (void)state;
    int **ticks = new_counter(), **steps = new_counter();
    uv_loop_t loop;
    uv_timer_t timer;
    uv_work_t work;
    assert_int_equal(uv_loop_init(&loop) || uv_timer_init(&loop, &timer), 0);
    weft_fn tick = tied_of("void(ptr)", (weft_fn)on_timer, ticks, 0);
    weft_fn begin = tied_of("void(ptr)", (weft_fn)on_work, steps, 0);
    weft_fn end = tied_of("void(ptr,i32)", (weft_fn)after_work, steps, 0);
    assert_int_equal(uv_timer_start(&timer, (uv_timer_cb)tick, 1, 1), 0);
    assert_int_equal(uv_queue_work(&loop, &work, (uv_work_cb)begin, (uv_after_work_cb)end), 0);
    assert_ok(weft_blocking(run_loop, &loop));
    assert_int_equal(**ticks, 3);
    assert_int_equal(**steps, 2);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qsort_takes_a_closure),
        cmocka_unit_test(a_thread_starts_in_a_closure),
        cmocka_unit_test(libuv_calls_closures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
