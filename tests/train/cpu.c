/* What `weft train` computes on the CPU. */
#include "tests/train/reference.h"
#include <math.h>
#include <unistd.h>

static void agrees_with_the_reference(void **state) {
    (void)state;
    check_against_reference("cpu", "6,3", 64, 1e-3);
    check_against_reference("cpu", "6,8,5,3", 64, 1e-3);
    check_against_reference("cpu", "6,7,4", 1, 1e-3);
}

static void threads_do_not_matter(void **state) {
    (void)state;
    check_threads_do_not_matter("cpu", "");
    check_threads_do_not_matter("cpu", "--data data --job mixed --steps 3");
}

static void divergence_is_reported(void **state) {
    (void)state;
    check_divergence("cpu", "");
    check_divergence("cpu", "--data data --layers 6,8,8,3");
}

/* The line is y = x / 2 + 1 / 2, under noise whose variance is 1 / 12. */
static void finds_the_line(void **state) {
    (void)state;
    static saved_model line;
    json_t *models = train("--device cpu --rates 0.02 --steps 2000 --save line");
    load_model(&line, "line", 0);
    assert_true(fabs(number_of(models, 0, "loss") - 1.0 / 12) < 0.025);
    assert_true(fabs(line.weights[0] - 0.5) < 0.3 && fabs(line.weights[1] - 0.5) < 0.2);
}

/* Training for long, by gradients alone, must arrive at the closed form's answer. */
static void least_squares_is_the_minimum(void **state) {
    (void)state;
    static saved_model line;
    json_t *models = train("--device cpu --layers 1,1 --steps 3000 --seed 7 --save line");
    json_t *best = json_object_get(latest_report(), "least_squares");
    load_model(&line, "line", 0);
    assert_true(number_of(models, 0, "slope") == line.weights[0]);
    assert_true(number_of(models, 0, "intercept") == line.weights[1]);
    assert_true(fabs(member(best, "slope") - line.weights[0]) < 1e-4);
    assert_true(fabs(member(best, "intercept") - line.weights[1]) < 1e-4);
    assert_true(fabs(member(best, "loss") - number_of(models, 0, "loss")) < 1e-6);
}

static void the_default_run_converges(void **state) {
    (void)state;
    for (int seed = 0; seed < 3; seed++) check_default_run("cpu", seed);
}

/* With no steps, the slope is the first slope. */
static void the_table_shows_the_fit_beside_least_squares(void **state) {
    (void)state;
    json_t *models = train("--device cpu --layers 1,1");
    json_t *best = json_object_get(latest_report(), "least_squares");
    char row[80], last[80];
    snprintf(last, sizeof last, "least squares %#.4g %.4f %.4f\n", member(best, "loss"),
             member(best, "slope"), member(best, "intercept"));
    int length =
        snprintf(row, sizeof row, " 0 1,1 0.3 %#.4g %.4f %.4f", number_of(models, 0, "loss"),
                 number_of(models, 0, "slope"), number_of(models, 0, "intercept"));
    snprintf(row + length, sizeof row - length, " %.4f\n",
             number_of(train("--device cpu --layers 1,1 --steps 0"), 0, "slope"));
    const char *table = shell("weft train --device cpu --layers 1,1 | tr -s ' '")->out;
    assert_non_null(strstr(table, row));
    assert_non_null(strstr(table, last));
}

static void only_repeated_models_start_differently(void **state) {
    (void)state;
    json_t *models = train("--device cpu --data data --steps 0 --rates 0.1,0.2,0.1,0.2,0.1");
    assert_true(number_of(models, 0, "loss") == number_of(models, 1, "loss"));
    assert_true(number_of(models, 2, "loss") == number_of(models, 3, "loss"));
    assert_true(number_of(models, 0, "loss") != number_of(models, 2, "loss"));
    assert_true(number_of(models, 2, "loss") != number_of(models, 4, "loss"));
}

static void named_jobs_have_their_shapes_and_rates(void **state) {
    (void)state;
    json_t *models = train("--device cpu");
    assert_string_equal(json_string_value(json_object_get(latest_report(), "device")), "cpu");
    assert_true(json_number_value(json_object_get(latest_report(), "seconds")) > 0);
    assert_true(json_number_value(json_object_get(latest_report(), "setup_seconds")) > 0);
    assert_int_equal(json_array_size(models), 100);
    assert_true(number_of(models, 99, "rate") == 0.3);
    assert_true(json_is_null(json_object_get(json_array_get(models, 0), "accuracy")));

    models = train("--device cpu --data data --job sweep");
    assert_int_equal(json_array_size(models), 64);
    assert_true((float)number_of(models, 0, "rate") == 0.0001F &&
                (float)number_of(models, 63, "rate") == 0.01F);
    assert_true(fabs(number_of(models, 21, "rate") - 4.6416e-4) < 1e-8);

    models = train("--device cpu --data data --job mixed");
    assert_int_equal(json_array_size(models), 32);
    assert_true((float)number_of(models, 0, "rate") == 0.0001F &&
                (float)number_of(models, 31, "rate") == 0.01F);
    assert_shell("weft train --device cpu --data data --job mixed --json >mixed && "
                 "sed -n 2p mixed | grep -F [6,32,3] && sed -n 33p mixed | grep -F [6,272,272,3]");
}

static void learns_fashion_mnist(void **state) {
    (void)state;
    if (access("/usr/share/datasets/fashion-mnist", F_OK)) skip();
    json_t *models = train("--device cpu --job sweep --layers 784,32,10 --rates 0.005");
    assert_true(number_of(models, 0, "accuracy") > 0.81);
}

/* The BLAS must bring no threads, even where the environment asks it to. Weft's own are left out,
 * since a worker that is held up gets another to stand in for it. */
static void one_thread_means_no_pool(void **state) {
    (void)state;
    assert_shell("count() { OPENBLAS_NUM_THREADS=$1 weft train --device cpu --threads 1 --json "
                 "--rates $(seq -s, 4000) --steps 1 >pipe & exec <pipe; read -r line; "
                 "cat /proc/$!/task/*/comm | grep -cv '^weft '; cat >/dev/null; wait; }; "
                 "mkfifo pipe && test $(count 1) = $(count 8)");
}

static void a_trace_names_the_stages(void **state) {
    (void)state;
    assert_shell("WEFT_TRACE=trace.json weft train --device cpu --steps 1 --threads 2");
    json_t *trace = json_load_file("trace.json", 0, NULL), *event;
    size_t index, reading = 0, training = 0;
    json_array_foreach(json_object_get(trace, "traceEvents"), index, event) {
        const char *name = json_string_value(json_object_get(event, "name"));
        reading += strcmp(name, "read the data") == 0;
        training += strcmp(name, "train") == 0;
        assert_true(strcmp(name, "task") != 0 && strcmp(name, "stolen work") != 0);
    }
    json_decref(trace);
    assert_true(reading > 0 && training > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_reference),
        cmocka_unit_test(threads_do_not_matter),
        cmocka_unit_test(divergence_is_reported),
        cmocka_unit_test(finds_the_line),
        cmocka_unit_test(least_squares_is_the_minimum),
        cmocka_unit_test(the_default_run_converges),
        cmocka_unit_test(the_table_shows_the_fit_beside_least_squares),
        cmocka_unit_test(only_repeated_models_start_differently),
        cmocka_unit_test(named_jobs_have_their_shapes_and_rates),
        cmocka_unit_test(learns_fashion_mnist),
        cmocka_unit_test(one_thread_means_no_pool),
        cmocka_unit_test(a_trace_names_the_stages),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
