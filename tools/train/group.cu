/* The kernels for a group of larger models: everything between cuBLAS's products. blockIdx.y is the
 * model's index in the group. */

static __device__ float *state_of(float *states, const network *net) {
    return states + (size_t)blockIdx.y * net->size;
}

static __device__ int thread_in_model() { return blockIdx.x * BLOCK + threadIdx.x; }

static __device__ quad activated(quad values) {
    for (int i = 0; i < 4; i++) values.at[i] = relu(values.at[i]);
    return values;
}

/* Takes deltas back through the ReLU that gave these values. */
static __device__ quad masked(quad deltas, quad values) {
    for (int i = 0; i < 4; i++) deltas.at[i] = values.at[i] > 0 ? deltas.at[i] : 0;
    return deltas;
}

static __device__ void add_product(quad *sum, quad a, quad b) {
    for (int i = 0; i < 4; i++) sum->at[i] += a.at[i] * b.at[i];
}

/* The whole grid copies one batch, which the group's models share. */
static __device__ void fetch_batch(float *batch, const float *train, int train_count, int inputs,
                                   int first, int count) {
    copy_batch(batch, train, train_count, inputs, first, count,
               blockIdx.y * gridDim.x * BLOCK + thread_in_model(), gridDim.y * gridDim.x * BLOCK);
}

extern "C" __global__ void begin(float *states, network net, group_seeds seeds, float *batch,
                                 int count, const float *train, int train_count) {
    initialize(&net, state_of(states, &net), seeds.at[blockIdx.y], thread_in_model(),
               gridDim.x * BLOCK);
    fetch_batch(batch, train, train_count, net.width[0], 0, count);
}

extern "C" __global__ void activate(float *states, network net, int layer, int quads) {
    if (thread_in_model() >= quads) return;
    quad *values = (quad *)(state_of(states, &net) + net.values[layer]) + thread_in_model();
    *values = activated(*values);
}

extern "C" __global__ void mask(float *states, network net, int layer, int quads) {
    if (thread_in_model() >= quads) return;
    float *state = state_of(states, &net);
    quad *deltas = (quad *)(state + net.deltas[layer]) + thread_in_model();
    *deltas = masked(*deltas, ((quad *)(state + net.values[layer]))[thread_in_model()]);
}

/* The last layer is too narrow for a cuBLAS product to pay off. So each block takes FINISH_ROWS
 * samples through the preceding ReLU, the last layer and the loss, and backpropagates through the
 * layer and the ReLU. With `tallies` the kernel adds the scores to them. Without, this is a
 * training step, and the kernel advances the position. */
extern "C" __global__ void finish(float *states, network net, const float *samples, int first,
                                  int count, tally *tallies, position *at, int train_count) {
    __shared__ float outputs[FINISH_ROWS][MAX_CLASSES + 1], deltas[FINISH_ROWS][MAX_CLASSES + 1];
    int last = net.depth - 1, quads = padded(net.width[last]) / 4, out = net.width[last + 1];
    int top = blockIdx.x * FINISH_ROWS, rows = smaller(FINISH_ROWS, count - top);
    int thread = threadIdx.x, size = sample_size(net.width[0]);
    float *state = state_of(states, &net);
    samples += (size_t)(first + top) * size;
    quad *hidden = (quad *)(state + net.values[last]) + top * quads;
    const quad *weights = (quad *)(state + net.weights[last]);

#pragma unroll 1
    for (int i = thread; last > 0 && i < rows * quads; i += BLOCK) hidden[i] = activated(hidden[i]);
    __syncthreads();
#pragma unroll 1
    for (int i = thread; i < rows * out; i += BLOCK) {
        int row = i % rows, unit = i / rows;
        const quad *inputs = last ? hidden + row * quads : (const quad *)(samples + row * size);
        quad sum = {};
#pragma unroll 8
        for (int j = 0; j < quads; j++) add_product(&sum, inputs[j], weights[unit * quads + j]);
        outputs[row][unit] = (sum.at[0] + sum.at[1]) + (sum.at[2] + sum.at[3]);
    }
    __syncthreads();
    if (thread < rows) {
        float target = samples[thread * size + padded(net.width[0])];
        tally score = judge(&net, outputs[thread], target, 1.0f / count, deltas[thread]);
        if (tallies) tally_add(&tallies[blockIdx.y * net.rows + top + thread], score);
    }
    if (tallies) return;
    if (thread_in_model() == BLOCK - 1 && blockIdx.y == 0) advance(at, count, train_count);
    __syncthreads();

#pragma unroll 1
    for (int i = thread; i < rows * out; i += BLOCK)
        state[net.deltas[last + 1] + (top + i / out) * padded(out) + i % out] =
            deltas[i / out][i % out];
#pragma unroll 1
    for (int i = thread; last > 0 && i < rows * quads; i += BLOCK) {
        quad sum = {};
        for (int unit = 0; unit < out; unit++) {
            float delta = deltas[i / quads][unit];
            add_product(&sum, {delta, delta, delta, delta}, weights[unit * quads + i % quads]);
        }
        ((quad *)(state + net.deltas[last]))[top * quads + i] = masked(sum, hidden[i]);
    }
}

/* Ends a step: Adam for every weight of every layer, and the next batch. */
extern "C" __global__ void update(float *states, network net, group_rates rates, const position *at,
                                  float *batch, int count, const float *train, int train_count) {
    position now = *at;
    if (thread_in_model() < net.weight_count / 4) {
        quad *weights = (quad *)state_of(states, &net) + thread_in_model();
        quad weight = *weights, gradient = weights[net.gradient / 4];
        quad mean = weights[net.mean / 4], square = weights[net.square / 4];
        for (int i = 0; i < 4; i++)
            adam(&weight.at[i], &mean.at[i], &square.at[i], gradient.at[i], rates.at[blockIdx.y],
                 now);
        *weights = weight;
        weights[net.mean / 4] = mean;
        weights[net.square / 4] = square;
    }
    fetch_batch(batch, train, train_count, net.width[0], now.sample, count);
}
