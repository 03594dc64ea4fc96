/* Training on the CPU: forward pass, backpropagation and Adam, with OpenBLAS for the products. This
 * is the reference that the GPU's results must agree with. A model's state belongs to the task that
 * trains it. */
#include "tools/train/cpu.h"
#include "tools/train/blas.h"
#include "tools/train/report.h"
#include <string.h>

typedef struct matrix {
    const float *at;
    int stride;
    enum CBLAS_TRANSPOSE order;
} matrix;

/* c (m x n) = a (m x k) * b (k x n) */
static void multiply(float *c, int stride, matrix a, matrix b, int m, int n, int k) {
    blas_sgemm(CblasRowMajor, a.order, b.order, m, n, k, 1, a.at, a.stride, b.at, b.stride, 0, c,
               stride);
}

static matrix inputs_of(const network *net, const float *state, const float *batch, int layer) {
    if (layer == 0) return (matrix){batch, sample_size(net->width[0]), CblasNoTrans};
    return (matrix){state + net->values[layer], padded(net->width[layer]), CblasNoTrans};
}

/* The forward pass. Stores every layer's values and the last layer's deltas in `state`. */
static tally forward(const network *net, float *state, const float *batch, int count) {
    for (int layer = 0; layer < net->depth; layer++) {
        int in = padded(net->width[layer]), out = net->width[layer + 1];
        float *values = state + net->values[layer + 1];
        multiply(values, padded(out), inputs_of(net, state, batch, layer),
                 (matrix){state + net->weights[layer], in, CblasTrans}, count, out, in);
        if (layer + 1 < net->depth)
            for (int i = 0; i < count * padded(out); i++) values[i] = relu(values[i]);
    }
    tally sum = {0};
    for (int row = 0; row < count; row++) {
        int at = row * padded(net->width[net->depth]), inputs = net->width[0];
        float target = batch[(size_t)row * sample_size(inputs) + padded(inputs)];
        tally_add(&sum, judge(net, state + net->values[net->depth] + at, target, 1 / (float)count,
                              state + net->deltas[net->depth] + at));
    }
    return sum;
}

tally cpu_differentiate(const network *net, float *state, const float *batch, int count) {
    tally sum = forward(net, state, batch, count);
    for (int layer = net->depth - 1; layer >= 0; layer--) {
        int in = padded(net->width[layer]), out = net->width[layer + 1];
        const float *after = state + net->deltas[layer + 1];
        matrix inputs = inputs_of(net, state, batch, layer);
        multiply(state + net->gradient + net->weights[layer], in,
                 (matrix){after, padded(out), CblasTrans}, inputs, out, in, count);
        if (layer == 0) break;
        float *deltas = state + net->deltas[layer];
        multiply(deltas, in, (matrix){after, padded(out), CblasNoTrans},
                 (matrix){state + net->weights[layer], in, CblasNoTrans}, count, in, out);
        for (int i = 0; i < count * in; i++) deltas[i] = inputs.at[i] > 0 ? deltas[i] : 0;
    }
    return sum;
}

/* Returns the batch in place, or a copy in `scratch` if the batch wraps around the end of the
 * samples. */
static const float *batch_at(const samples *set, int first, int count, float *scratch) {
    int before_end = set->count - first;
    if (count <= before_end) return sample_at(set, first);
    size_t size = sample_size(set->inputs);
    memcpy(scratch, sample_at(set, first), before_end * size * sizeof(float));
    memcpy(scratch + before_end * size, set->rows, (count - before_end) * size * sizeof(float));
    return scratch;
}

static void update(const network *net, float *state, float rate, position at) {
    for (int i = 0; i < net->weight_count; i++)
        adam(state + i, state + net->mean + i, state + net->square + i, state[net->gradient + i],
             rate, at);
}

int cpu_train(const job *work, model *trained) {
    const network *net = &trained->net;
    const samples *train = &work->data.train, *test = &work->data.test;
    float *state = weft_gc_alloc_data(network_footprint(net) * sizeof(float));
    if (!state) return WEFT_ENOMEM;
    memset(state, 0, net->size * sizeof(float));
    initialize(net, state, trained->seed, 0, 1);

    position at = {0};
    for (int step = 0; step < work->steps; step++) {
        const float *batch = batch_at(train, at.sample, work->batch, state + net->size);
        cpu_differentiate(net, state, batch, work->batch);
        advance(&at, work->batch, train->count);
        update(net, state, (float)trained->rate, at);
        progress_add(1);
        weft_gc_safepoint();
    }

    trained->score = (tally){0};
    for (int first = 0; first < test->count; first += net->rows)
        tally_add(&trained->score, forward(net, state, sample_at(test, first),
                                           smaller(net->rows, test->count - first)));
    if (!work->keeps_weights) return 0;
    trained->weights = weft_gc_alloc_data(net->weight_count * sizeof(float));
    if (!trained->weights) return WEFT_ENOMEM;
    memcpy(trained->weights, state, net->weight_count * sizeof(float));
    return 0;
}
