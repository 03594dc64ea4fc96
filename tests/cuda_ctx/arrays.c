/* Arrays: copies, fills, views, and their memory. */
#include "tests/cuda_ctx/gpu_test.h"

static void copies_of_every_size_round_trip(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 63, 4096, 100000, 128 << 10, (128 << 10) + 1, 3 << 20};
    for (size_t each = 0; each < COUNT(sizes); each++) {
        size_t size = sizes[each];
        unsigned char *bytes = weft_gc_alloc_data(size + 1);
        weft_gpu_array *array;
        assert_ok(weft_gpu_array_new(&array, size));
        assert_int_equal(weft_gpu_array_size(array), size);
        for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)(i % 251 + each);
        assert_ok(weft_gpu_upload(array, bytes, size));
        memset(bytes, 0, size + 1);
        assert_ok(weft_gpu_download(bytes, array, size));
        for (size_t i = 0; i < size; i++) assert_true(bytes[i] == (unsigned char)(i % 251 + each));
        assert_int_equal(bytes[size], 0);
    }
}

static void a_source_can_be_reused_at_once(void **state) {
    (void)state;
    enum { ARRAYS = 40, LENGTH = 2000 }; /* together, several times the staging */
    weft_gpu_array *arrays[ARRAYS];
    float source[LENGTH];
    assert_ok(hold_up());
    for (int each = 0; each < ARRAYS; each++) {
        for (int i = 0; i < LENGTH; i++) source[i] = (float)each;
        assert_ok(weft_gpu_array_new(&arrays[each], sizeof source));
        assert_ok(weft_gpu_upload(arrays[each], source, sizeof source));
    }
    for (int each = 0; each < ARRAYS; each++) assert_ok(check_floats(arrays[each], (float)each));
}

static void fills_stay_inside_views(void **state) {
    (void)state;
    weft_gpu_array *array, *view, *inner;
    char text[13] = "";
    assert_ok(weft_gpu_array_new(&array, 12));
    assert_ok(weft_gpu_fill(array, "wxyz", 4));
    assert_ok(weft_gpu_array_view(&view, array, 2, 6));
    assert_ok(weft_gpu_fill(view, "ab", 2));
    assert_ok(weft_gpu_array_view(&inner, view, 1, 2));
    assert_ok(weft_gpu_fill(inner, "-", 1));
    assert_ok(weft_gpu_download(text, array, 12));
    assert_string_equal(text, "wxa--babwxyz");
}

static __attribute__((noinline)) weft_gpu_array *only_a_view(void) {
    weft_gpu_array *view = NULL;
    assert_ok(weft_gpu_array_view(&view, floats(64, 7), 16, 16));
    return view;
}

static void a_view_keeps_its_array(void **state) {
    (void)state;
    weft_gpu_array *views[20];
    for (size_t i = 0; i < COUNT(views); i++) views[i] = only_a_view();
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    for (size_t i = 0; i < COUNT(views); i++) assert_ok(check_floats(views[i], 7));
}

static void misuse_is_named(void **state) {
    (void)state;
    weft_gpu_array *array = floats(4, 0), *view;
    char bytes[32] = "";
    assert_fails(weft_gpu_upload(array, bytes, 17), WEFT_EINVAL, "17 bytes");
    assert_fails(weft_gpu_download(NULL, array, 1), WEFT_EINVAL, "host memory");
    assert_fails(weft_gpu_fill(array, bytes, 8), WEFT_EINVAL, "1, 2 or 4");
    assert_fails(weft_gpu_array_view(&view, array, 8, SIZE_MAX), WEFT_EINVAL, "does not fit");
    assert_fails(weft_gpu_array_new(&view, SIZE_MAX), WEFT_ENOMEM, "more than the GPU");
    assert_fails(weft_gpu_describe(&(weft_gpu_info){0}), WEFT_EINVAL, "size");
    struct {
        weft_gpu_info info;
        int later;
    } newer = {{sizeof newer}, 1};
    assert_ok(weft_gpu_describe(&newer.info));
    assert_true(newer.info.size == sizeof newer && newer.info.memory > 0 && newer.later == 0);
    assert_ok(weft_gpu_array_view(&view, array, 1, 4));
    assert_fails(weft_gpu_fill(view, bytes, 4), WEFT_EINVAL, "not aligned");
    assert_ok(weft_gpu_array_view(&view, array, 4, 6));
    assert_fails(weft_gpu_fill(view, bytes, 4), WEFT_EINVAL, "whole values");
    assert_fails(weft_gpu_array_free(view), WEFT_EINVAL, "view");
    assert_fails(weft_gc_free(view), WEFT_EINVAL, "opaque");
    assert_fails(weft_gc_free(array), WEFT_EINVAL, "opaque");

    assert_ok(weft_gpu_array_free(array));
    assert_fails(weft_gpu_array_free(array), WEFT_EINVAL, "freed");
    assert_fails(weft_gpu_fill(view, bytes, 1), WEFT_EINVAL, "freed");
    assert_fails(add(floats(4, 0), array), WEFT_EINVAL, "freed");
    assert_ok(weft_gpu_sync());
}

enum { CAUSE_SIZE = 256 };

static void *name_a_failure(void *cause) {
    weft_gpu_fill(NULL, NULL, 0);
    snprintf(cause, CAUSE_SIZE, "%s", weft_last_error());
    return NULL;
}

static void an_error_names_the_call_and_the_task(void **state) {
    (void)state;
    char cause[CAUSE_SIZE];
    weft_task *task;
    weft_task_options options = {sizeof options, "the painter"};
    assert_ok(weft_spawn_with(&task, name_a_failure, cause, &options));
    assert_ok(weft_wait(task, NULL));
    assert_string_equal(cause,
                        "weft_gpu_fill in task \"the painter\": it needs an array and a value");
}

static void copies_go_between_arrays_and_views(void **state) {
    (void)state;
    weft_gpu_array *array = floats(8, 1), *front, *back, *middle;
    assert_ok(weft_gpu_array_view(&front, array, 0, 16));
    assert_ok(weft_gpu_array_view(&middle, array, 12, 16));
    assert_ok(weft_gpu_array_view(&back, array, 16, 16));
    assert_ok(weft_gpu_copy(front, floats(4, 2)));
    assert_ok(weft_gpu_copy(back, front));
    assert_ok(check_floats(array, 2));
    assert_fails(weft_gpu_copy(front, middle), WEFT_EINVAL, "overlap");
    assert_fails(weft_gpu_copy(front, floats(5, 0)), WEFT_EINVAL, "20 bytes");
    assert_ok(weft_gpu_copy(floats(0, 0), floats(0, 0)));
}

static void pinned_arrays_stage_copies(void **state) {
    (void)state;
    enum { LENGTH = 100000 };
    weft_gpu_array *in, *out, *array = floats(LENGTH, 0);
    void *data;
    assert_ok(weft_gpu_array_new_pinned(&in, LENGTH * sizeof(float)));
    assert_ok(weft_gpu_array_new_pinned(&out, LENGTH * sizeof(float)));
    assert_int_equal(device_of(in), -1);
    assert_fails(weft_gpu_array_device(NULL, &(int){0}), WEFT_EINVAL, "needs an array");
    assert_ok(weft_gpu_array_data(in, &data));
    for (int i = 0; i < LENGTH; i++) ((float *)data)[i] = 3;
    assert_ok(weft_gpu_copy(out, in));
    assert_ok(check_floats(out, 3));

    assert_ok(hold_up());
    assert_ok(weft_gpu_copy(array, in));
    assert_ok(weft_gpu_array_free(in)); /* which must wait for the copy */
    assert_ok(hold_up());
    assert_ok(add(array, array));
    assert_ok(weft_gpu_copy(out, array));
    assert_ok(weft_gpu_array_data(out, &data));
    assert_true(((float *)data)[0] == 6 && ((float *)data)[LENGTH - 1] == 6);
    weft_gc_keep_alive(out);

    assert_fails(weft_gpu_array_data(in, &data), WEFT_EINVAL, "freed");
    assert_fails(weft_gpu_array_data(array, &data), WEFT_EINVAL, "pinned");
    assert_fails(weft_gpu_array_new_pinned(&in, SIZE_MAX), WEFT_ENOMEM, "more than the host");
}

static void small_blocks_are_used_again_without_the_driver(void **state) {
    (void)state;
    assert_ok(weft_gpu_array_free(floats(123, 0)));
    int64_t before = stat_of("gpu.allocations");
    for (int i = 0; i < 100; i++) assert_ok(weft_gpu_array_free(floats(123, (float)i)));
    assert_int_equal(stat_of("gpu.allocations"), before);
    assert_ok(check_floats(floats(123, -1), -1));
}

static void dead_arrays_are_freed(void **state) {
    (void)state;
    int64_t before = stat_of("gpu.bytes");
    for (int i = 0; i < 1000; i++) floats(256, 0);
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    assert_in_range(stat_of("gpu.bytes"), 0, before + 100 * 1024);
}

static int allocate_and_forget(int64_t begin, int64_t end, void *size) {
    int error = 0;
    weft_gpu_array *array;
    for (int64_t i = begin; i < end && !error; i++)
        error = weft_gpu_array_new(&array, *(size_t *)size);
    return error;
}

static void ten_times_the_memory_can_be_allocated(void **state) {
    (void)state;
    size_t size = device_info().memory / 32;
    assert_ok(weft_for(0, 10 * 32, allocate_and_forget, &size));
}

static void finalize_slowly(void *owner, void *unused) {
    (void)owner, (void)unused;
    weft_sleep(1000000);
}

/* As a host's wrappers are: each array is reached by an object with a finalizer. */
static int wrap_and_forget(int64_t begin, int64_t end, void *size) {
    int error = 0;
    for (int64_t i = begin; i < end && !error; i++) {
        weft_gpu_array **owner = weft_gc_alloc(sizeof *owner);
        error = weft_gpu_array_new(owner, *(size_t *)size);
        if (!error) error = weft_gc_finalize(owner, finalize_slowly, NULL);
    }
    return error;
}

static void the_limit_is_kept(void **state) {
    (void)state;
    weft_gpu_array *held, *more;
    size_t size = 1 << 20;
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("gpu_memory_limit", " 32 MiB"));
    assert_ok(weft_gpu_array_new(&held, 20 * size));
    assert_fails(weft_gpu_array_new(&more, 12 * size + 1), WEFT_ENOMEM, "gpu_memory_limit is");
    assert_fails(weft_gpu_array_new(&more, 33 * size), WEFT_ENOMEM,
                 "more than the gpu_memory_limit");
    assert_ok(weft_gpu_array_free(held));
    assert_ok(weft_for(0, 200, allocate_and_forget, &size));
    assert_ok(weft_for(0, 100, wrap_and_forget, &size));
    assert_ok(weft_gc_wait_finalizers());
    assert_in_range(stat_of("gpu.bytes"), 0, 32 * size);
    assert_ok(weft_configure("gpu_memory_limit", "off"));
}

static void a_full_device_gives_an_error_and_recovers(void **state) {
    (void)state;
    weft_gpu_array *held[9] = {0};
    size_t size = device_info().memory / 8, count = 0;
    int error = 0;
    while (count < COUNT(held) && !(error = weft_gpu_array_new(&held[count], size))) count++;
    assert_fails(error, WEFT_ENOMEM, "no room");
    assert_true(count > 0);

    assert_ok(hold_up()); /* so the free is still queued when its memory is wanted */
    assert_ok(weft_gpu_array_free(held[0]));
    assert_ok(weft_gpu_array_new(&held[0], size));
    for (size_t i = 0; i < count; i++) assert_ok(weft_gpu_array_free(held[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_of_every_size_round_trip),
        cmocka_unit_test(a_source_can_be_reused_at_once),
        cmocka_unit_test(fills_stay_inside_views),
        cmocka_unit_test(a_view_keeps_its_array),
        cmocka_unit_test(misuse_is_named),
        cmocka_unit_test(an_error_names_the_call_and_the_task),
        cmocka_unit_test(copies_go_between_arrays_and_views),
        cmocka_unit_test(pinned_arrays_stage_copies),
        cmocka_unit_test(small_blocks_are_used_again_without_the_driver),
        cmocka_unit_test(dead_arrays_are_freed),
        cmocka_unit_test(ten_times_the_memory_can_be_allocated),
        cmocka_unit_test(the_limit_is_kept),
        cmocka_unit_test(a_full_device_gives_an_error_and_recovers),
    };
    return run_gpu_tests(tests);
}
