/* The lifetime of pinned arrays, whose bytes are in the collected heap. */
#include "tests/cuda_ctx/gpu_test.h"

enum { ARRAYS = 16, LENGTH = 100000, SIZE = LENGTH * sizeof(float) };

static weft_gc_weak *watches[ARRAYS];
static float *ends[ARRAYS];

static int keep_only_pointers(void *unused) {
    (void)unused;
    for (int i = 0; i < ARRAYS; i++) {
        weft_gpu_array *array;
        void *data;
        if (weft_gpu_array_new_pinned(&array, SIZE) ||
            weft_gpu_fill(array, &(float){(float)i}, sizeof(float)) ||
            weft_gpu_array_data(array, &data) || !(watches[i] = weft_gc_weak_new(array)))
            return -1;
        ends[i] = (float *)data + LENGTH - 1;
    }
    return 0;
}

static int count_living(void) {
    clear_stack();
    weft_gc_collect();
    assert_ok(weft_gc_wait_finalizers());
    int count = 0;
    for (int i = 0; i < ARRAYS; i++) count += weft_gc_weak_get(watches[i]) != NULL;
    return count;
}

static void a_pointer_to_the_bytes_keeps_the_array(void **state) {
    (void)state;
    assert_ok(elsewhere(keep_only_pointers, NULL));
    assert_int_equal(count_living(), ARRAYS);
    for (int i = 0; i < ARRAYS; i++) {
        assert_true(*ends[i] == (float)i);
        assert_ok(check_floats(weft_gc_weak_get(watches[i]), (float)i));
    }
    memset(ends, 0, sizeof ends);
    assert_in_range(count_living(), 0, ARRAYS / 2);
}

static int fill_late_and_forget(void *unused) {
    (void)unused;
    weft_gpu_array *arrays[ARRAYS];
    int error = 0;
    for (int i = 0; i < ARRAYS && !error; i++) error = weft_gpu_array_new_pinned(&arrays[i], SIZE);
    for (int i = 0; i < ARRAYS && !error; i++)
        error = hold_up() || weft_gpu_fill(arrays[i], &(float){1}, sizeof(float));
    return error;
}

static void the_gpu_never_writes_pages_that_have_been_reused(void **state) {
    (void)state;
    float *successors[2 * ARRAYS];
    assert_ok(elsewhere(fill_late_and_forget, NULL));
    for (size_t i = 0; i < COUNT(successors); i++) {
        if (i < 2) weft_gc_collect();
        successors[i] = memset(weft_gc_alloc_data(SIZE), 0, SIZE);
    }
    assert_ok(weft_gc_wait_finalizers());
    for (size_t i = 0; i < COUNT(successors); i++)
        for (int at = 0; at < LENGTH; at += 1000) assert_true(successors[i][at] == 0);
}

static void freed_and_dead_arrays_make_room_in_the_heap(void **state) {
    (void)state;
    enum { LARGE = 8 << 20 };
    weft_gpu_array *freed[ARRAYS], *dead;
    assert_ok(weft_configure("heap_limit", "80M"));
    for (int i = 0; i < ARRAYS; i++) {
        assert_ok(weft_gpu_array_new_pinned(&freed[i], LARGE));
        assert_ok(weft_gpu_array_free(freed[i]));
        assert_ok(weft_gpu_array_new_pinned(&dead, LARGE));
    }
    for (int i = 0; i < ARRAYS; i++)
        assert_fails(weft_gpu_fill(freed[i], "", 1), WEFT_EINVAL, "freed");
    assert_fails(weft_gc_free(dead), WEFT_EINVAL, "opaque");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pointer_to_the_bytes_keeps_the_array),
        cmocka_unit_test(the_gpu_never_writes_pages_that_have_been_reused),
        cmocka_unit_test(freed_and_dead_arrays_make_room_in_the_heap),
    };
    return run_gpu_tests(tests);
}
