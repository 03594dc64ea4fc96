/* The reference trainer. It is slow, so its models have about a hundred weights. */
#include "tests/train/reference.h"
#include <math.h>
#include <stdio.h>

enum { STEPS = 6, MAX_WIDTH = 64, SEED = 5, MAX_IMAGES = 512 };

/* The image at each place: first the training images as the seed shuffles them, then the test
 * images. */
static int order[MAX_IMAGES];

static void shuffle(void) {
    for (int i = 0; i < MAX_IMAGES; i++) order[i] = i;
    weft_random stream;
    weft_random_start(&stream, SEED, 0);
    for (int i = 0; i < small_data.train_count; i++) {
        int other = (int)(weft_random_next(&stream) % (i + 1)), image = order[other];
        order[other] = order[i];
        order[i] = image;
    }
}

/* The mean cross-entropy over count places, which wrap around at end. */
static double loss_of(const saved_model *model, int first, int count, int end, int *correct) {
    double loss = 0;
    for (int sample = 0; sample < count; sample++) {
        int image = order[(first + sample) % end], label = label_of(&small_data, image), best = 0;
        double in[MAX_WIDTH] = {0}, out[MAX_WIDTH] = {0}, sum = 0;
        for (int i = 0; i < model->width[0]; i++) in[i] = pixel_of(&small_data, image, i) / 255.0;
        const double *weight = model->weights;
        for (int layer = 0; layer < model->depth; layer++) {
            int inputs = model->width[layer], outputs = model->width[layer + 1];
            for (int i = 0; i < outputs; i++) {
                out[i] = weight[outputs * inputs + i];
                for (int j = 0; j < inputs; j++) out[i] += weight[i * inputs + j] * in[j];
            }
            for (int i = 0; i < outputs; i++) in[i] = fmax(out[i], 0);
            weight += outputs * (inputs + 1);
        }
        for (int i = 0; i < model->width[model->depth]; i++) {
            sum += exp(out[i]);
            if (out[i] > out[best]) best = i;
        }
        loss += log(sum) - out[label];
        if (correct) *correct += best == label;
    }
    return loss / count;
}

static void train_by_differences(saved_model *model, int batch, double rate) {
    static saved_model before, mean, square;
    mean = square = (saved_model){0};
    for (int step = 1; step <= STEPS; step++) {
        before = *model;
        int first = (step - 1) * batch, end = small_data.train_count;
        double loss = loss_of(&before, first, batch, end, NULL);
        for (int i = 0; i < model->count; i++) {
            before.weights[i] += 1e-7;
            double gradient = (loss_of(&before, first, batch, end, NULL) - loss) / 1e-7;
            before.weights[i] = model->weights[i];
            mean.weights[i] += 0.1 * (gradient - mean.weights[i]);
            square.weights[i] += 0.001 * (gradient * gradient - square.weights[i]);
            model->weights[i] -= rate * mean.weights[i] / (1 - pow(0.9, step)) /
                                 (sqrt(square.weights[i] / (1 - pow(0.999, step))) + 1e-8);
        }
    }
}

double disagreement(const saved_model *a, const saved_model *b, const saved_model *start) {
    double apart = 0, moved = 0;
    assert_int_equal(a->count, b->count);
    for (int i = 0; i < a->count; i++) {
        apart += pow(a->weights[i] - b->weights[i], 2);
        moved += pow(b->weights[i] - start->weights[i], 2);
    }
    return sqrt(apart / moved);
}

void check_against_reference(const char *device, const char *layers, int batch, double tolerance) {
    static saved_model start, expected, trained;
    char flags[256];
    snprintf(flags, sizeof flags, "--data data --layers %s --rates 0.003,0.01 --batch %d --seed %d",
             layers, batch, SEED);
    shuffle();
    train("%s --device cpu --steps 0 --save start", flags);
    json_t *models = train("%s --device %s --steps %d --save trained", flags, device, STEPS);
    assert_int_equal(json_array_size(models), 2);
    for (int i = 0; i < 2; i++) {
        load_model(&start, "start", i);
        load_model(&trained, "trained", i);
        expected = start;
        train_by_differences(&expected, batch, number_of(models, i, "rate"));
        double error = disagreement(&trained, &expected, &start);
        print_message("%s, batch %d: %.1e from the reference\n", layers, batch, error);
        assert_true(error < tolerance);

        int correct = 0, count = small_data.test_count;
        double loss = loss_of(&trained, small_data.train_count, count, INT32_MAX, &correct);
        assert_true(fabs(number_of(models, i, "loss") / loss - 1) < tolerance / 10);
        assert_true(fabs(number_of(models, i, "accuracy") * count - correct) < tolerance * count);
    }
}

void check_threads_do_not_matter(const char *device, const char *flags) {
    json_t *first = json_incref(train("--device %s %s --threads 1 --save first", device, flags));
    for (int threads = 2; threads <= 16; threads *= 8) {
        assert_true(json_equal(
            first, train("--device %s %s --threads %d --save again", device, flags, threads)));
        assert_shell("cmp first again");
    }
    assert_false(json_equal(first, train("--device %s %s --seed 1", device, flags)));
    json_decref(first);
}

void check_default_run(const char *device, int seed) {
    json_t *models = train("--device %s --seed %d --steps 0", device, seed);
    assert_int_equal(json_array_size(models), 100);
    for (int i = 0; i < 100; i++)
        for (int j = 0; j < i; j++)
            assert_true(number_of(models, i, "slope") != number_of(models, j, "slope"));

    models = train("--device %s --seed %d", device, seed);
    json_t *best = json_object_get(latest_report(), "least_squares");
    for (int i = 0; i < 100; i++) {
        assert_true(fabs(number_of(models, i, "slope") - member(best, "slope")) < 0.015);
        assert_true(fabs(number_of(models, i, "intercept") - member(best, "intercept")) < 0.015);
        assert_true(fabs(number_of(models, i, "loss") / member(best, "loss") - 1) < 0.003);
    }
}

void check_divergence(const char *device, const char *flags) {
    json_t *models = train("--device %s %s --rates 1e30,0.001 --steps 5", device, flags);
    assert_true(json_is_null(json_object_get(json_array_get(models, 0), "loss")));
    assert_true(number_of(models, 1, "loss") < 10);
    const outcome *table = shell("weft train --device %s %s --rates 1e30 --steps 5", device, flags);
    assert_non_null(strstr(table->out, "diverged"));
}
