/* The command line, and what is printed where. No GPU is visible to these tests. */
#include "tests/train/harness.h"
#include <stdlib.h>

static void help_and_version(void **state) {
    (void)state;
    assert_shell("weft --help | grep train");
    assert_shell("weft train --help | grep -e --layers");
    assert_shell("weft help && weft -h && weft TRAIN -H && weft --VERSION");
    assert_shell("test \"$(weft --version | tr -d '\\r')\" = 'weft %s'", weft_version());
    assert_int_equal(shell("weft")->status, 2);
    assert_refused(shell("weft trian"), 2, "no command 'trian'");
    assert_refused(shell("weft train --device cpu >/dev/full"), 1, "standard output");
}

static void flags_are_taken_as_typed(void **state) {
    (void)state;
    static const char *const spellings[] = {
        "--device=cpu --data=data/ --layers=6,4,3 --rates=1e-3,1E-2 --steps=3",
        "--DEVICE CPU --Data data --layers '6, 4, 3' --rates ' 0.001 , .01 ' --steps ' 3'",
        "--device cpu --data data --layers 6, 4, 3 --rates 0.001 0.01 --steps 3",
        "--device cpu --data data --layers 6-4-3 --rates 0.001 --rates 0.01, --steps 9 --steps 3",
        "--device cpu --data data --layers 6x4x3 --rates '[0.001, 0.01]' --steps 03 --JSON",
    };
    json_t *clean =
        json_incref(train("--device cpu --data data --layers 6,4,3 --rates 0.001,0.01 --steps 3"));
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        if (!json_equal(clean, train("%s", spellings[i]))) fail_msg("%s", spellings[i]);
    json_decref(clean);
}

static void a_model_for_each_shape_and_rate(void **state) {
    (void)state;
    json_t *models = train("--device cpu --data data --layers 6,3 --layers 6,4,3 --rates .1,.2,.3");
    assert_int_equal(json_array_size(models), 6);
    for (int i = 0; i < 6; i++) {
        assert_true(number_of(models, i, "rate") == (i % 3 + 1) / 10.0);
        assert_int_equal(json_array_size(json_object_get(json_array_get(models, i), "layers")),
                         2 + i / 3);
    }
}

static void json_has_short_numbers_and_no_nan(void **state) {
    (void)state;
    assert_shell("weft train --device cpu --rates 0.3 --json | grep -F '\"rate\": 0.3,'");
    json_t *models = train("--device cpu --data data --rates 0.30000000000000004,1e30 --steps 50");
    assert_true(number_of(models, 0, "rate") == 0.30000000000000004);
    assert_true(json_is_null(json_object_get(json_array_get(models, 1), "loss")));
}

static void bad_flags_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *flags, *words;
    } cases[] = {
        {"--step 3", "no option '--step'"},
        {"sweep", "no option 'sweep'"},
        {"--json=no", "no option"},
        {"--step", "no option '--step'"},
        {"--he", "no option '--he'"},
        {"-x", "no option '-x'"},
        {"-hx", "no option '-hx'"},
        {"-- --json", "no option '--json'"},
        {"--steps", "--steps needs a value"},
        {"--save --json", "--save needs a value"},
        {"--data ''", "--data needs a value"},
        {"--steps -1", "--steps takes a whole number"},
        {"--steps 1,000", "not '1,000'"},
        {"--steps 99999999999999999999999", "to 1000000000"},
        {"--batch 0", "--batch takes"},
        {"--batch 1.5", "--batch takes"},
        {"--threads 0", "--threads takes"},
        {"--threads 1000000", "--threads takes"},
        {"--seed -1", "--seed takes"},
        {"--device tpu", "auto, cpu or gpu"},
        {"--job big", "linear, mixed or sweep"},
        {"--job linear --data data", "takes no --data"},
        {"--layers 784", "at least two"},
        {"--layers 1,0,1", "widths from 1"},
        {"--layers 1,-4,1", "widths from 1"},
        {"--layers 1,2.5,1", "widths from 1"},
        {"--layers 1,99999999999,1", "widths from 1"},
        {"--layers $(seq 18)", "at most 17"},
        {"--rates 0", "--rates takes"},
        {"--rates -0.1", "--rates takes"},
        {"--rates nan", "--rates takes"},
        {"--rates inf", "--rates takes"},
        {"--rates 0,001", "--rates takes"},
        {"--rates 0.1.2", "--rates takes"},
        {"--rates ,", "--rates needs a value"},
        {"--rates $(seq 5000)", "at most 4096"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(shell("weft train %s", cases[i].flags), 2, cases[i].words);
}

static void shapes_must_fit(void **state) {
    (void)state;
    assert_refused(shell("weft train --layers 784,10"), 1, "--data");
    assert_refused(shell("weft train --data data --layers 784,3"), 1, "each image has 6");
    assert_refused(shell("weft train --data data --layers 6,2"), 1, "labels go up to 2");
    assert_refused(shell("weft train --data data --layers 6,257"), 1, "from 3 to 256");
    assert_refused(shell("weft train --layers 1,1000000,1000000,1"), 1, "too large");
    assert_refused(shell("weft train --layers 1,1 --layers 1,2,1 --rates $(seq 3000)"), 1,
                   "6000 models");
}

static void without_a_gpu(void **state) {
    (void)state;
    assert_refused(shell("weft train --device gpu"), 1, "cannot train on the GPU: ");
    const outcome *result = shell("weft train --json");
    assert_succeeded(result);
    assert_ptr_equal(strstr(result->out, "{\"device\": \"cpu\""), result->out);
    assert_ptr_equal(strstr(result->err, "weft train: training on the CPU: "), result->err);
    assert_string_equal(strchr(result->err, '\n'), "\n");
}

static void the_table_is_short_and_starts_with_the_best(void **state) {
    (void)state;
    assert_shell("test $(weft train --device cpu | wc -l) -le 15");
    assert_shell("weft train --device cpu --data data --rates 1e30,1e-9,0.01 --steps 50 | "
                 "awk 'NR > 1 && NR < 5 { printf $1 }' | grep -x 210");
}

static void a_terminal_shows_progress(void **state) {
    (void)state;
    assert_shell(
        "script -qec 'weft train --device cpu' /dev/null </dev/null | grep 'training \\['");
}

int main(void) {
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_and_version),
        cmocka_unit_test(flags_are_taken_as_typed),
        cmocka_unit_test(a_model_for_each_shape_and_rate),
        cmocka_unit_test(json_has_short_numbers_and_no_nan),
        cmocka_unit_test(bad_flags_are_refused),
        cmocka_unit_test(shapes_must_fit),
        cmocka_unit_test(without_a_gpu),
        cmocka_unit_test(the_table_is_short_and_starts_with_the_best),
        cmocka_unit_test(a_terminal_shows_progress),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
