/* Freed memory goes back to the device without being asked for. A test that would fail here waits
 * until its time-out instead. */
#include "tests/cuda_ctx/gpu_test.h"
#include <glob.h>

/* As another process would see it. */
static size_t available(void) {
    size_t bytes, total;
    assert_int_equal(((int (*)(size_t *, size_t *))driver("cuMemGetInfo"))(&bytes, &total), 0);
    return bytes;
}

static bool has_trimming_thread(void) {
    glob_t found;
    bool has = false;
    assert_int_equal(glob("/proc/self/task/*/comm", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32] = "";
        FILE *file = fopen(found.gl_pathv[i], "re");
        if (!file) continue;
        has |= fgets(name, sizeof name, file) && strstr(name, "gpu trim");
        fclose(file);
    }
    globfree(&found);
    return has;
}

/* Takes half of the device and frees it. Returns how much is available once most of that is back.
 */
static size_t make_peak(void) {
    weft_gpu_array *arrays[4];
    size_t before = available(), size = before / 2 / COUNT(arrays);
    for (size_t i = 0; i < COUNT(arrays); i++) assert_ok(weft_gpu_array_new(&arrays[i], size));
    assert_true(available() < before - 2 * size);
    for (size_t i = 0; i < COUNT(arrays); i++) assert_ok(weft_gpu_array_free(arrays[i]));
    return before - size;
}

static void an_idle_process_gives_memory_back_and_keeps_no_thread(void **state) {
    (void)state;
    weft_gpu_array *kept = floats(1 << 18, 3);
    for (size_t goal = make_peak(); available() < goal;) usleep(10000);
    while (has_trimming_thread()) usleep(10000);
    assert_ok(check_floats(kept, 3));
}

static void a_busy_process_gives_back_what_it_no_longer_needs(void **state) {
    (void)state;
    for (size_t goal = make_peak(); available() < goal; usleep(10000)) {
        weft_gpu_array *array =
            floats(20000, 2); /* too large to shelve, and staged as it is read */
        assert_ok(check_floats(array, 2));
        assert_ok(weft_gpu_array_free(array));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_process_gives_memory_back_and_keeps_no_thread),
        cmocka_unit_test(a_busy_process_gives_back_what_it_no_longer_needs),
    };
    return run_gpu_tests(tests);
}
