/* A model that fits in one block's shared memory: a single launch makes, trains and scores it. Its
 * steps are so short that indexing takes most of their time. So where all such models have one
 * layout, block.c defines FIXED_LAYOUT, and the compiler does the indexing. */

/* Copies count samples from first on, wrapping around the end. */
static __device__ void copy_batch(float *batch, const float *samples, int sample_count, int inputs,
                                  int first, int count) {
    int quads = sample_size(inputs) / 4;
    long long start = (long long)first * quads, end = (long long)sample_count * quads;
#pragma unroll 1
    for (int i = threadIdx.x; i < count * quads; i += BLOCK)
        ((quad *)batch)[i] = ((const quad *)samples)[start + i - (start + i < end ? 0 : end)];
}

static __device__ float dot(const float *a, int a_step, const float *b, int b_step, int count) {
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i < count; i++) sum += a[i * a_step] * b[i * b_step];
    return sum;
}

static __device__ const float *inputs_of(const network *net, const float *state, int layer) {
    return state + (layer ? net->values[layer] : net->size); /* the batch follows the state */
}

static __device__ int stride_of(const network *net, int layer) {
    return layer ? padded(net->width[layer]) : sample_size(net->width[0]);
}

/* Takes count samples through the layers, and returns the score of those that this thread judged.
 */
static __device__ tally forward(const network *net, float *state, int count) {
    for (int layer = 0; layer < net->depth; layer++) {
        int in = net->width[layer], out = net->width[layer + 1];
#pragma unroll 1
        for (int i = threadIdx.x; i < count * out; i += BLOCK) {
            int row = i / out, unit = i % out;
            float sum = dot(inputs_of(net, state, layer) + row * stride_of(net, layer), 1,
                            state + net->weights[layer] + unit * padded(in), 1, in + 1);
            state[net->values[layer + 1] + row * padded(out) + unit] =
                layer + 1 < net->depth ? relu(sum) : sum;
        }
        if (layer + 1 < net->depth || out > 1)
            __syncthreads(); /* or else each thread judges its own */
    }
    tally sum = {0, 0};
#pragma unroll 1
    for (int row = threadIdx.x; row < count; row += BLOCK) {
        int at = row * padded(net->width[net->depth]);
        float target = inputs_of(net, state, 0)[row * stride_of(net, 0) + padded(net->width[0])];
        tally_add(&sum, judge(net, state + net->values[net->depth] + at, target, 1.0f / net->rows,
                              state + net->deltas[net->depth] + at));
    }
    __syncthreads();
    return sum;
}

static __device__ void backward(const network *net, float *state, adam_step step) {
    for (int layer = net->depth - 1; layer >= 0; layer--) {
        int in = net->width[layer], out = net->width[layer + 1];
        const float *inputs = inputs_of(net, state, layer), *after = state + net->deltas[layer + 1];
        if (layer > 0) {
#pragma unroll 1
            for (int i = threadIdx.x; i < net->rows * in; i += BLOCK) {
                int row = i / in, unit = i % in;
                float sum = dot(after + row * padded(out), 1, state + net->weights[layer] + unit,
                                padded(in), out);
                state[net->deltas[layer] + row * padded(in) + unit] =
                    inputs[row * padded(in) + unit] > 0 ? sum : 0;
            }
            __syncthreads();
        }
        /* With few weights, several lanes share the samples of each. */
        int count = out * padded(in), stride = stride_of(net, layer);
        int lanes = count > BLOCK / 2 ? 1 : smaller(32, BLOCK >> (32 - __clz(count - 1)));
        int lane = threadIdx.x % lanes;
#pragma unroll 1
        for (int first = 0; first < count; first += BLOCK) {
            int i = first + threadIdx.x / lanes, unit = smaller(i, count - 1) / padded(in),
                input = i % padded(in);
            float gradient = 0;
#pragma unroll 4
            for (int top = 0; top < net->rows; top += lanes)
                if (top + lane < net->rows)
                    gradient += after[(top + lane) * padded(out) + unit] *
                                inputs[(top + lane) * stride + input];
            for (int gap = 16; gap > 0; gap /= 2)
                if (gap < lanes) gradient += __shfl_xor_sync(~0u, gradient, gap);
            float *weight = state + net->weights[layer] + i;
            if (i < count && lane == 0)
                step.apply(*weight, weight[net->mean], weight[net->square], gradient);
        }
    }
    __syncthreads();
}

/* Leaves each thread's score in results, and then the weights. */
extern "C" __global__ void train_in_block(tally *results, const __grid_constant__ network given,
                                          const float *train, int train_count, const float *test,
                                          int test_count, unsigned long long seed, float rate,
                                          int steps) {
#ifdef FIXED_LAYOUT
    static const network net = FIXED_LAYOUT;
#else
    const network &net = given;
#endif
    __shared__ quad memory[BLOCK_FLOATS / 4];
    float *state = (float *)memory;
#pragma unroll 1
    for (int i = threadIdx.x; i < net.size; i += BLOCK) state[i] = 0;
    __syncthreads();
    initialize(&net, state, seed, threadIdx.x, BLOCK);

    /* Scoring continues the loop of training, so that forward is compiled only once. */
    position at = {0, 0, 0};
    tally sum = {0, 0};
    for (int step = 0, scored = 0; scored < test_count; step++) {
        bool training = step < steps;
        int count = training ? net.rows : smaller(net.rows, test_count - scored);
        if (!training || step == 0 || count < train_count) { /* a batch of all the samples stays */
            copy_batch(state + net.size, training ? train : test,
                       training ? train_count : test_count, net.width[0],
                       training ? at.sample : scored, count);
            __syncthreads();
        }
        tally score = forward(&net, state, count);
        if (training) {
            advance(&at, count, train_count);
            backward(&net, state, adam_step(rate, at));
        } else {
            tally_add(&sum, score);
            scored += count;
        }
    }
    results[threadIdx.x] = sum;
    float *weights = (float *)(results + BLOCK);
#pragma unroll 1
    for (int i = threadIdx.x; i < net.weight_count; i += BLOCK) weights[i] = state[i];
}
