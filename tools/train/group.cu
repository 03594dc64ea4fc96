/* The kernels for a group of larger models: everything between cuBLAS's products. blockIdx.y is the
 * model's index in the group.
 *
 * If `in_halves` is set, the batch, the values and the deltas are halves, in the first half of each
 * row that the network has laid out for floats. The weights then have a copy of that kind too. */

static __device__ float *state_of(float *states, const network *net) {
    return states + (size_t)blockIdx.y * net->size;
}

static __device__ int thread_in_model() { return blockIdx.x * BLOCK + threadIdx.x; }

/* The quad at that index of a row. */
static __device__ quad load(const float *row, int index, bool in_halves) {
    if (!in_halves) return ((const quad *)row)[index];
    uint2 packed = ((const uint2 *)row)[index];
    float2 low = unpack_halves(packed.x), high = unpack_halves(packed.y);
    return {low.x, low.y, high.x, high.y};
}

static __device__ void store(float *row, int index, bool in_halves, bool is_training, quad values) {
    if (in_halves)
        ((uint2 *)row)[index] = pack_values(values, is_training);
    else
        ((quad *)row)[index] = values;
}

/* ReLU for the quad at that index of a layer's values. The unit after the last is the constant 1.
 */
static __device__ quad activated(quad values, int index, int width) {
    for (int i = 0; i < 4; i++) values.at[i] = 4 * index + i == width ? 1 : relu(values.at[i]);
    return values;
}

/* Takes deltas back through the ReLU that gave these values. The constant 1 gets none. */
static __device__ quad masked(quad deltas, quad values, int index, int width) {
    for (int i = 0; i < 4; i++)
        deltas.at[i] = values.at[i] > 0 && 4 * index + i < width ? deltas.at[i] : 0;
    return deltas;
}

/* In `begin` and `update`, each thread has a quad of weights. */
struct weight_place {
    int at = 4 * thread_in_model(), layer, input;
    int row_start; /* from the layer's first weight */

    __device__ weight_place(const network &net) : layer(net.depth - 1) {
        while (net.weights[layer] > at) layer--;
        input = (at - net.weights[layer]) % padded(net.width[layer]);
        row_start = at - net.weights[layer] - input;
    }

    __device__ void store(float *state, const network &net, bool in_halves, quad weights) const {
        *(quad *)(state + at) = weights;
        if (in_halves)
            ((uint2 *)(state + net.factors[layer] + row_start))[input / 4] = pack_weights(weights);
    }
};

/* Makes the weights in a zeroed state. */
extern "C" __global__ void begin(float *states, network net, bool in_halves,
                                 const __grid_constant__ group_seeds seeds) {
    weight_place own(net);
    if (own.at >= net.weight_count) return;
    quad weights = {};
    for (int i = 0; i < 4; i++)
        if (own.input + i < net.width[own.layer])
            weights.at[i] =
                first_weight(first_bound(&net, own.layer), seeds.at[blockIdx.y], own.at + i);
    own.store(state_of(states, &net), net, in_halves, weights);
}

/* Block i copies one sample to row i of the batch, which the group's models share. Its target stays
 * a float. The first sample is that of `at`, or if that is NULL, `first`. */
extern "C" __global__ void fetch(float *batch, int inputs, bool in_halves, const float *samples,
                                 int sample_count, const position *at, int first) {
    const float *from = samples + size_t((blockIdx.x + (at ? at->sample : first)) % sample_count) *
                                      sample_size(inputs);
    float *to = batch + size_t(blockIdx.x) * sample_size(inputs);
#pragma unroll 1
    for (int i = threadIdx.x; i < padded(inputs) / 4; i += BLOCK)
        store(to, i, in_halves, false, load(from, i, false));
    if (threadIdx.x == 0) to[padded(inputs)] = from[padded(inputs)];
}

/* In these two, block i works on row i. */
extern "C" __global__ void activate(float *states, network net, bool in_halves, int layer,
                                    bool is_training) {
    int width = net.width[layer];
    float *values = state_of(states, &net) + net.values[layer] + blockIdx.x * padded(width);
#pragma unroll 1
    for (int i = threadIdx.x; i < padded(width) / 4; i += BLOCK)
        store(values, i, in_halves, is_training, activated(load(values, i, in_halves), i, width));
}

extern "C" __global__ void mask(float *states, network net, bool in_halves, int layer,
                                bool is_training) {
    int width = net.width[layer];
    float *row = state_of(states, &net) + blockIdx.x * padded(width);
    float *values = row + net.values[layer], *deltas = row + net.deltas[layer];
#pragma unroll 1
    for (int i = threadIdx.x; i < padded(width) / 4; i += BLOCK)
        store(deltas, i, in_halves, is_training,
              masked(load(deltas, i, in_halves), load(values, i, in_halves), i, width));
}

/* The last layer is too narrow for a cuBLAS product to pay off. So block i takes row i through the
 * preceding ReLU, the last layer and the loss, and backpropagates through the layer and the ReLU.
 * With `tallies` the kernel adds the scores to them. Without, this is a training step, and the
 * kernel advances the position. */
extern "C" __global__ void finish(float *states, network net, bool in_halves, const float *batch,
                                  tally *tallies, position *at, int train_count) {
    __shared__ float outputs[MAX_CLASSES];
    __shared__ quad delta_quads[MAX_CLASSES / 4 + 1];
    int last = net.depth - 1, in = net.width[last], out = net.width[last + 1], row = blockIdx.x;
    float *state = state_of(states, &net), *deltas = (float *)delta_quads;
    const float *sample = batch + size_t(row) * sample_size(net.width[0]);
    float *hidden = state + net.values[last] + row * padded(in),
          target = sample[padded(net.width[0])];
    const float *inputs = last ? hidden : sample, *weights = state + net.factors[last];
    int quads = padded(in) / 4;

#pragma unroll 1
    for (int i = threadIdx.x; i < quads && last; i += BLOCK)
        store(hidden, i, in_halves, !tallies, activated(load(hidden, i, in_halves), i, in));
    if (threadIdx.x < padded(out) / 4) delta_quads[threadIdx.x] = {};
    __syncthreads();
    /* Each warp takes a few classes at a time, so that it loads the inputs once for them. */
    constexpr int WARPS = BLOCK / 32, AT_ONCE = 3;
    for (int first = threadIdx.x / 32; first < out; first += WARPS * AT_ONCE) {
        float sums[AT_ONCE] = {};
#pragma unroll 4
        for (int i = threadIdx.x % 32; i < quads; i += 32) {
            quad a = load(inputs, i, in_halves);
            for (int k = 0; k < AT_ONCE; k++) {
                quad b =
                    load(weights + smaller(first + k * WARPS, out - 1) * padded(in), i, in_halves);
                for (int j = 0; j < 4; j++) sums[k] += a.at[j] * b.at[j];
            }
        }
        for (int k = 0; k < AT_ONCE; k++) {
            for (int gap = 16; gap > 0; gap /= 2) sums[k] += __shfl_xor_sync(~0u, sums[k], gap);
            if (threadIdx.x % 32 == 0 && first + k * WARPS < out)
                outputs[first + k * WARPS] = sums[k];
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        tally score =
            judge(&net, outputs, target, in_halves ? float(DELTA_SCALE) : 1.0f / gridDim.x, deltas);
        if (tallies) tally_add(&tallies[blockIdx.y * net.rows + row], score);
        if (!tallies && row == 0 && blockIdx.y == 0) advance(at, gridDim.x, train_count);
    }
    if (tallies) return;
    __syncthreads();

    if (threadIdx.x < padded(out) / 4)
        store(state + net.deltas[last + 1] + row * padded(out), threadIdx.x, in_halves, true,
              delta_quads[threadIdx.x]);
#pragma unroll 1
    for (int i = threadIdx.x; i < quads && last; i += BLOCK) {
        quad sum = {};
#pragma unroll 5
        for (int unit = 0; unit < out; unit++) {
            quad b = load(weights + unit * padded(in), i, in_halves);
            for (int j = 0; j < 4; j++) sum.at[j] += deltas[unit] * b.at[j];
        }
        store(state + net.deltas[last] + row * padded(in), i, in_halves, true,
              masked(sum, load(hidden, i, in_halves), i, in));
    }
}

/* Ends a step whose gradients cuBLAS has computed: Adam for every weight. */
extern "C" __global__ void update(float *states, network net,
                                  const __grid_constant__ group_rates rates, const position *at,
                                  bool in_halves) {
    weight_place own(net);
    if (own.at >= net.weight_count) return;
    float *state = state_of(states, &net);
    int row = net.factors[own.layer] - net.factors[0] + own.row_start; /* see differentiate() */
    quad gradient = *(quad *)(state + net.gradient + (in_halves ? 2 : 1) * row + own.input);
    quad *place = (quad *)(state + own.at);
    quad weight = *place, mean = place[net.mean / 4], square = place[net.square / 4];
    adam_step(rates.at[blockIdx.y], *at).apply(weight, mean, square, gradient);
    own.store(state, net, in_halves, weight);
    place[net.mean / 4] = mean;
    place[net.square / 4] = square;
}
