/* The kernels for a group of larger models: everything between cuBLAS's products. blockIdx.y is the
 * model's index in the group. */

static __device__ float *state_of(float *states, const network *net) {
    return states + (size_t)blockIdx.y * net->size;
}

static __device__ int thread_in_model() { return blockIdx.x * BLOCK + threadIdx.x; }

extern "C" __global__ void begin(float *states, network net, group_seeds seeds) {
    initialize(&net, state_of(states, &net), seeds.at[blockIdx.y], thread_in_model(),
               gridDim.x * BLOCK);
}

/* The whole grid copies the next batch, which the group's models share. */
extern "C" __global__ void fetch(float *batch, int count, int inputs, const position *at,
                                 const float *train, int train_count) {
    copy_batch(batch, train, train_count, inputs, at->sample, count,
               blockIdx.y * gridDim.x * BLOCK + thread_in_model(), gridDim.y * gridDim.x * BLOCK);
}

extern "C" __global__ void activate(float *states, network net, int layer, int quads) {
    if (thread_in_model() >= quads) return;
    quad *place = (quad *)(state_of(states, &net) + net.values[layer]) + thread_in_model(),
         values = *place;
    for (int i = 0; i < 4; i++) values.at[i] = relu(values.at[i]);
    *place = values;
}

/* The loss and the last layer's deltas. With `tallies` the kernel adds the scores to them. Without,
 * this is a training step, and the kernel advances the position. */
extern "C" __global__ void judge_batch(float *states, network net, const float *samples, int first,
                                       int count, tally *tallies, position *at, int train_count) {
    int row = thread_in_model(), inputs = net.width[0], classes = net.width[net.depth];
    if (row >= count) return;
    float *state = state_of(states, &net) + row * padded(classes), deltas[MAX_CLASSES];
    float target = samples[(size_t)(first + row) * sample_size(inputs) + padded(inputs)];
    tally score = judge(&net, state + net.values[net.depth], target, 1.0f / count, deltas);
    for (int i = 0; i < classes; i++) state[net.deltas[net.depth] + i] = deltas[i];
    if (tallies) tally_add(&tallies[blockIdx.y * net.rows + row], score);
    if (!tallies && row == 0 && blockIdx.y == 0) advance(at, count, train_count);
}

/* Takes deltas back through the ReLU that gave the layer's inputs. */
extern "C" __global__ void mask(float *states, network net, int layer, int quads) {
    if (thread_in_model() >= quads) return;
    quad *state = (quad *)state_of(states, &net) + thread_in_model();
    quad deltas = state[net.deltas[layer] / 4], values = state[net.values[layer] / 4];
    for (int i = 0; i < 4; i++) deltas.at[i] = values.at[i] > 0 ? deltas.at[i] : 0;
    state[net.deltas[layer] / 4] = deltas;
}

/* Ends a step whose gradients cuBLAS has computed: Adam for every weight of every layer. */
extern "C" __global__ void update(float *states, network net, group_rates rates,
                                  const position *at) {
    if (thread_in_model() >= net.weight_count / 4) return;
    quad *place = (quad *)state_of(states, &net) + thread_in_model();
    quad weight = *place, mean = place[net.mean / 4], square = place[net.square / 4];
    adam_step(rates.at[blockIdx.y], *at).apply(weight, mean, square, place[net.gradient / 4]);
    *place = weight;
    place[net.mean / 4] = mean;
    place[net.square / 4] = square;
}

#if __CUDA_ARCH__ >= 800
/* Ends a step with no gradients in memory. Each warp computes those of 32 units by 32 inputs on the
 * tensor cores, and applies them. A lane loads four neighbouring deltas, which serve as rows of two
 * products, and four inputs, which serve as a column of four. It ends up with the units from
 * 4 * group, and the inputs from 4 * member and from 16 + 4 * member. */
extern "C" __global__ void __launch_bounds__(BLOCK, 4)
    learn(float *states, network net, group_rates rates, const position *at, const float *batch,
          int count) {
    int layer = 0, square = blockIdx.x, across;
    for (;; layer++) {
        across = pieces(padded(net.width[layer]), LEARN_SIDE);
        int squares = across * pieces(net.width[layer + 1], LEARN_SIDE);
        if (square < squares) break;
        square -= squares;
    }
    int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    int in = padded(net.width[layer]), out = net.width[layer + 1];
    int top = square / across * LEARN_SIDE + warp / 2 * 32,
        left = square % across * LEARN_SIDE + warp % 2 * 32;
    if (top >= out || left >= in) return;
    int unit = top + 4 * group, input = left + 4 * member,
        stride = layer ? in : sample_size(net.width[0]);
    float *state = state_of(states, &net), *weights = state + net.weights[layer];

    /* The weights and moments travel from device memory during the products. */
    for (int end = 0; end < 2 && unit + member < out; end++) {
        const float *line = weights + (unit + member) * in + smaller(left + 31 * end, in - 1);
        prefetch_to_l2(line);
        prefetch_to_l2(line + net.mean);
        prefetch_to_l2(line + net.square);
    }

    /* Past the edges a lane loads the last quad again, and its results are dropped. */
    const float *deltas = state + net.deltas[layer + 1] + smaller(unit, padded(out) - 4);
    const float *inputs = (layer ? state + net.values[layer] : batch) +
                          smaller(left + group / 2 * 4 + group % 2 * 16, in - 4);
    float sums[2][4][4] = {};
#pragma unroll 4
    for (int first = 0; first < count; first += 8) {
        quad a[2] = {}, b[2] = {};
        for (int i = 0, row = first + member; i < 2; i++, row += 4) {
            if (row < count) a[i] = *(const quad *)(deltas + row * padded(out));
            if (row < count) b[i] = *(const quad *)(inputs + row * stride);
        }
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 4; j++)
                mma_tf32(sums[i][j],
                         {to_tf32(a[0].at[2 * i]), to_tf32(a[0].at[2 * i + 1]),
                          to_tf32(a[1].at[2 * i]), to_tf32(a[1].at[2 * i + 1])},
                         {to_tf32(b[0].at[j]), to_tf32(b[1].at[j])});
    }

    adam_step step(rates.at[blockIdx.y], *at);
#pragma unroll
    for (int i = 0; i < 2; i++) {
        quad weight[4], mean[4], squared[4];
        auto place = [&](int k) {
            return (quad *)(weights + (unit + 2 * i + k / 2) * in + input + k % 2 * 16);
        };
        auto is_inside = [&](int k) {
            return unit + 2 * i + k / 2 < out && input + k % 2 * 16 < in;
        };
#pragma unroll
        for (int k = 0; k < 4; k++) {
            if (!is_inside(k)) continue;
            weight[k] = *place(k);
            mean[k] = place(k)[net.mean / 4];
            squared[k] = place(k)[net.square / 4];
        }
#pragma unroll
        for (int k = 0; k < 4; k++) {
            if (!is_inside(k)) continue;
            step.apply(weight[k], mean[k], squared[k],
                       {sums[i][0][k], sums[i][1][k], sums[i][2][k], sums[i][3][k]});
            *place(k) = weight[k];
            place(k)[net.mean / 4] = mean[k];
            place(k)[net.square / 4] = squared[k];
        }
    }
}
#endif
