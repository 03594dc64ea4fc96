/* What `weft train` computes on a GPU. Small batches take one block; at 220 samples the same
 * layers outgrow it, and stay on the chip in a team of blocks. Each comparison with the CPU also
 * runs with NVIDIA_TF32_OVERRIDE=0, which forces the path of cards before Ampere. */
#include "tests/train/reference.h"
#include <math.h>
#include <stdlib.h>

static void one_block_agrees_with_the_reference(void **state) {
    (void)state;
    check_against_reference("gpu", "6,3", 200, 1e-3);
    check_against_reference("gpu", "6,8,5,3", 64, 1e-3);
    check_against_reference("gpu", "6,7,4", 1, 1e-3);
}

static void larger_models_agree_with_the_reference(void **state) {
    (void)state;
    check_against_reference("gpu", "6,8,5,3", 220, 0.01);
    check_against_reference("gpu", "6,21", 220, 0.01);
}

static void compare_with_cpu(json_t *expected, json_t *models, double in_weights, double in_loss) {
    static saved_model start, on_cpu, on_gpu;
    assert_string_equal(json_string_value(json_object_get(latest_report(), "device")), "gpu");
    assert_int_equal(json_array_size(models), json_array_size(expected));
    double weights = 0, loss = 0;
    for (int i = 0; i < (int)json_array_size(models); i++) {
        load_model(&start, "start", i);
        load_model(&on_cpu, "cpu", i);
        load_model(&on_gpu, "gpu", i);
        weights = fmax(weights, disagreement(&on_gpu, &on_cpu, &start));
        loss = fmax(loss, fabs(number_of(models, i, "loss") / number_of(expected, i, "loss") - 1));
    }
    print_message("from the CPU: %.1e in the weights, %.1e in the loss\n", weights, loss);
    assert_true(weights < in_weights && loss < in_loss);
}

/* With TF32 turned off in cuBLAS, nothing but the order of sums may differ. With it, rounding can
 * switch a ReLU, and Adam makes a full step of however small a gradient that lets through. */
static void check_against_cpu(const char *flags) {
    train("%s --device cpu --steps 0 --save start", flags);
    json_t *expected = json_incref(train("%s --device cpu --save cpu", flags));
    setenv("NVIDIA_TF32_OVERRIDE", "0", true);
    json_t *models = train("%s --save gpu", flags);
    unsetenv("NVIDIA_TF32_OVERRIDE");
    compare_with_cpu(expected, models, 1e-3, 1e-4);
    compare_with_cpu(expected, train("%s --save gpu", flags), 0.2, 0.005);
    json_decref(expected);
}

static void agrees_with_the_cpu(void **state) {
    (void)state;
    check_against_cpu("--rates 0.001,0.01");
    check_against_cpu("--layers 1,40,33,1 --steps 9");
    check_against_cpu("--layers 1,70,65,1 --steps 5 --batch 37");
    /* More steps than one wait covers, and more test samples than are scored at once. */
    write_data("wide", &(data_spec){30, 1030, 9, 9, 5});
    check_against_cpu("--data wide --layers 81,40,5 --batch 4 --steps 71");
    /* More models of one shape than a group takes. The repeated one has a seed of its own. */
    write_data("few", &(data_spec){30, 9, 9, 9, 5});
    check_against_cpu("--data few --layers 81,40,5 --batch 4 --steps 4 "
                      "--rates 0.0001 $(LC_ALL=C seq 0.0001 0.0001 0.0018)");
}

static void teams_of_any_shape_agree_with_the_cpu(void **state) {
    (void)state;
    /* Widths at and beside the edges of tiles and panels, several tiles of classes, and batches
     * that wrap around. The shapes share launches. */
    write_data("classes", &(data_spec){290, 40, 8, 8, 35});
    check_against_cpu(
        "--data classes --layers 64,16,35 --layers 64,32,31,17,35 --layers 64,33,48,49 "
        "--layers 64,35 --layers 64,1,35 --batch 131 --steps 3");
    /* No hidden layer, more tiles of rows than warps, and more patches than shared memory holds. */
    write_data("large", &(data_spec){300, 20, 40, 40, 4});
    check_against_cpu("--data large --layers 1600,4 --layers 1600,4,4 --batch 270 --steps 2");
    /* Too large a batch for a team or for the fused update. */
    write_data("many", &(data_spec){1100, 20, 3, 3, 4});
    check_against_cpu("--data many --layers 9,12,4 --layers 9,11,13,4 --batch 1030 --steps 5");
}

/* Cards before Ampere take the same path as NVIDIA_TF32_OVERRIDE=0. */
static void an_older_card_gives_the_exact_results(void **state) {
    (void)state;
    weft_gpu_info card = {sizeof card};
    assert_ok(weft_gpu_describe(&card));
    if (!strstr(card.name, "stand-in")) skip();
    static const char flags[] = "--device gpu --data data --layers 6,70,50,3 --steps 5";
    assert_shell("STAND_IN_CAPABILITY=75 weft train %s --save older", flags);
    assert_shell("NVIDIA_TF32_OVERRIDE=0 weft train %s --save exact", flags);
    assert_shell("weft train %s --save rounded", flags);
    assert_shell("cmp older exact && ! cmp -s exact rounded");
}

/* A kernel for one shape, and one for several, must give a model the same weights. The run takes
 * two launches. */
static void a_model_does_not_depend_on_its_neighbours(void **state) {
    (void)state;
    static saved_model alone, beside, start, on_cpu;
    static const char flags[] = "--data one --layers 196,16,2 --batch 1 --rates 0.00001 --steps";
    write_data("one", &(data_spec){30, 9, 14, 14, 2});
    train("%s 2050 --device gpu --save long", flags);
    train("%s 2050 --device cpu --save cpu", flags);
    train("%s 0 --device cpu --save start", flags);
    load_model(&alone, "long", 0);
    load_model(&on_cpu, "cpu", 0);
    load_model(&start, "start", 0);
    assert_true(disagreement(&alone, &on_cpu, &start) < 0.05);
    train("%s 5 --device gpu --save alone", flags);
    train("%s 5 --device gpu --layers 196,17,2 --save beside", flags);
    load_model(&alone, "alone", 0);
    load_model(&beside, "beside", 0);
    assert_memory_equal(alone.weights, beside.weights, alone.count * sizeof *alone.weights);
}

static void the_default_run_converges(void **state) {
    (void)state;
    check_default_run("gpu", 0);
}

static void threads_do_not_matter(void **state) {
    (void)state;
    check_threads_do_not_matter("gpu", "--steps 5");
    check_threads_do_not_matter("gpu", "--data data --layers 6,3 --layers 6,60,50,3 "
                                       "--layers 6,200,3 --rates 0.001,0.01 --steps 9 --batch 24");
}

static void divergence_is_reported(void **state) {
    (void)state;
    check_divergence("gpu", "");
    check_divergence("gpu", "--data data --layers 6,70,50,3 --batch 8");
    check_divergence("gpu", "--data data --layers 6,60,60,3 --batch 8");
    /* These weights fit in halves, but the hidden values do not. */
    json_t *models = train(
        "--device gpu --data data --layers 6,70,50,3 --layers 6,60,60,3 --rates 1000 --steps 1");
    for (int i = 0; i < 2; i++)
        assert_true(json_is_null(json_object_get(json_array_get(models, i), "loss")));
}

int main(void) {
    if (!weft_gpu_available()) {
        print_message("skipped: %s\n", weft_last_error());
        return 77;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_block_agrees_with_the_reference),
        cmocka_unit_test(larger_models_agree_with_the_reference),
        cmocka_unit_test(agrees_with_the_cpu),
        cmocka_unit_test(teams_of_any_shape_agree_with_the_cpu),
        cmocka_unit_test(an_older_card_gives_the_exact_results),
        cmocka_unit_test(a_model_does_not_depend_on_its_neighbours),
        cmocka_unit_test(the_default_run_converges),
        cmocka_unit_test(threads_do_not_matter),
        cmocka_unit_test(divergence_is_reported),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
