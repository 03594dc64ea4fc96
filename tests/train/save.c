/* --save. */
#include "tests/train/harness.h"
#include <math.h>

static void tensors_are_out_by_in_and_start_as_glorot(void **state) {
    (void)state;
    static saved_model model;
    const char *name = ON_WINDOWS ? "my \u7e54 file" : "my \"file\"";
    train("--device cpu --data data --layers 6,3 --layers 6,500,3 --steps 0 --save '%s'", name);
    load_model(&model, name, 1);
    assert_int_equal(model.depth, 2);
    assert_memory_equal(model.width, ((int[]){6, 500, 3}), 3 * sizeof(int));
    double bound = sqrt(6.0 / 506), sum = 0, squares = 0;
    for (int i = 0; i < 3000; i++) {
        assert_true(fabs(model.weights[i]) <= bound);
        sum += model.weights[i] / bound;
        squares += pow(model.weights[i] / bound, 2);
    }
    assert_true(fabs(sum / 3000) < 0.05 && fabs(squares / 3000 - 1.0 / 3) < 0.03);
    for (int i = 3000; i < 3500; i++) assert_true(model.weights[i] == 0);
}

static void a_failure_leaves_the_earlier_file_and_still_gives_results(void **state) {
    (void)state;
    assert_shell("mkdir kept && echo earlier >kept/weights");
    const outcome *result = shell("ulimit -f 4096; weft train --device cpu --data data --steps 0 "
                                  "--layers 6,1100,1100,3 --save kept/weights");
    assert_int_equal(result->status, 1);
    assert_non_null(strstr(result->err, "cannot save to kept/weights: File too large"));
    assert_non_null(strstr(result->out, "6,1100,1100,3"));
    assert_refused(shell("weft train --data nowhere --save kept/weights"), 1, "nowhere");
    assert_string_equal(shell("ls -A kept; cat kept/weights")->out, "weights\nearlier\n");
}

/* Were any of these found only after training, the test would run out of time. */
static void a_plainly_bad_path_is_refused_before_training(void **state) {
    (void)state;
    static const struct {
        const char *path, *words;
    } cases[] = {
        {"missing/weights", "No such file"}, {"missing/", "No such file"},
        {"data", "it is a folder"},          {"out/weights", "Not a directory"},
        {"fifo", "not a regular file"},      {"dangling", "a link to nothing"},
        {"$(printf %0300d 0)", "too long"},
    };
    assert_shell("mkfifo fifo && ln -s nothing dangling");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(shell("weft train --steps 1000000000 --save %s", cases[i].path), 1,
                       cases[i].words);
}

static void links_and_permissions_are_kept(void **state) {
    (void)state;
    assert_shell("umask 027 && weft train --device cpu --save fresh && "
                 "echo earlier >real && chmod 604 real && ln -s real link && "
                 "weft train --device cpu --save link && test -L link && cmp real fresh");
    assert_string_equal(shell("stat -c %%a fresh real")->out, "640\n604\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_out_by_in_and_start_as_glorot),
        cmocka_unit_test(a_failure_leaves_the_earlier_file_and_still_gives_results),
        cmocka_unit_test(a_plainly_bad_path_is_refused_before_training),
        cmocka_unit_test(links_and_permissions_are_kept),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
