/* The gradient itself against central differences. Adam would hide an error in its scale. */
#include "tests/test.h"
#include "tools/train/blas.h"
#include "tools/train/cpu.h"
#include <stdlib.h>

enum { ROWS = 9 };

static void check(network net) {
    assert_ok(network_lay_out(&net, ROWS));
    float *state = calloc(network_footprint(&net) + net.weight_count, sizeof(float));
    assert_non_null(state);
    float *batch = state + net.size, *gradient = state + network_footprint(&net);
    initialize(&net, state, 3, 0, 1);
    int inputs = net.width[0];
    for (int row = 0; row < ROWS; row++) {
        float *sample = batch + row * sample_size(inputs);
        for (int i = 0; i < inputs; i++) sample[i] = uniform(4, row * inputs + i);
        sample[inputs] = 1;
        sample[padded(inputs)] = (float)(row % 3);
    }
    /* Where a layer is all zero, a zero bias would put the next on ReLU's corner. */
    for (int layer = 0; layer < net.depth; layer++)
        for (int i = 0; i < net.width[layer + 1]; i++)
            state[net.weights[layer] + i * padded(net.width[layer]) + net.width[layer]] = 0.1F;
    cpu_differentiate(&net, state, batch, ROWS);
    memcpy(gradient, state + net.gradient, net.weight_count * sizeof(float));

    double error = 0, length = 0;
    for (int i = 0; i < net.weight_count; i++) {
        const float weight = state[i], step = 1.0F / 8192; /* short, so as not to cross a corner */
        state[i] = weight + step;
        double above = cpu_differentiate(&net, state, batch, ROWS).loss / ROWS;
        state[i] = weight - step;
        double below = cpu_differentiate(&net, state, batch, ROWS).loss / ROWS;
        state[i] = weight;
        error += pow((above - below) / (2 * step) - gradient[i], 2);
        length += pow(gradient[i], 2);
    }
    free(state);
    print_message("relative error %.1e\n", sqrt(error / length));
    assert_true(sqrt(error / length) < 5e-3);
}

static void squared_error(void **state) {
    (void)state;
    check((network){1, {1, 1}});
    check((network){3, {3, 8, 5, 1}});
}

static void cross_entropy(void **state) {
    (void)state;
    check((network){1, {4, 3}, .classifies = true});
    check((network){3, {5, 7, 4, 4}, .classifies = true});
}

int main(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", true);
    const char *why_fewer;
    if (blas_open(&(int){1}, &why_fewer)) {
        print_error("%s\n", weft_last_error());
        return 1;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(squared_error),
                                       cmocka_unit_test(cross_entropy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
