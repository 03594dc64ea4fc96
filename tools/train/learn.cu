/* Ends a step of a group in halves (group.cu), with no gradients in device memory. A block computes
 * those of a square of LEARN_SIDE units by as many inputs on the tensor cores, and applies them.
 *
 * The deltas and the inputs pass through shared memory, CHUNK samples at a time, with two samples'
 * halves in each word. Each warp has a quarter of the square. A lane loads four neighbouring
 * deltas, which serve as rows of two products, and four inputs, which serve as a column of four. */

static constexpr int CHUNK = 64, QUADS = LEARN_SIDE / 4, ROWS_AT_ONCE = BLOCK / QUADS;
static constexpr int PAIRS = CHUNK / 2 / ROWS_AT_ONCE; /* of samples, that a thread stages */

/* The padding of the rows avoids bank conflicts. */
union learn_memory {
    uint4 operands[2][CHUNK / 2][QUADS + 2];
    quad gradients[LEARN_SIDE][QUADS + 1];
};

/* A thread's part of a chunk of deltas or of inputs. */
struct staged {
    uint2 rows[PAIRS][2];

    __device__ void fetch(const float *first_row, int stride, int count) {
        for (int i = 0; i < 2 * PAIRS; i++) {
            int row = i * ROWS_AT_ONCE + threadIdx.x / QUADS;
            rows[i / 2][i % 2] = row < count ? *(const uint2 *)(first_row + row * stride) : uint2{};
        }
    }

    __device__ void store(uint4 to[CHUNK / 2][QUADS + 2]) const {
        for (int i = 0; i < PAIRS; i++) {
            uint2 a = rows[i][0], b = rows[i][1];
            to[i * ROWS_AT_ONCE + threadIdx.x / QUADS][threadIdx.x % QUADS] = {
                column(a, b, 0), column(a, b, 1), column(a, b, 2), column(a, b, 3)};
        }
    }
};

/* Leaves the sums over the samples in memory.gradients. The two pointers are at the thread's
 * columns in the first sample. */
static __device__ void sum_over_samples(learn_memory &memory, const float *deltas, int delta_stride,
                                        const float *inputs, int input_stride, int count) {
    int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    int top = warp / 2 * 8, left = warp % 2 * 8; /* in quads */
    float sums[2][4][4] = {};
    staged next[2];
#pragma unroll 1
    for (int first = 0; first < count + CHUNK; first += CHUNK) {
        if (first < count) {
            next[0].fetch(deltas + size_t(first) * delta_stride, delta_stride, count - first);
            next[1].fetch(inputs + size_t(first) * input_stride, input_stride, count - first);
        }
#pragma unroll
        for (int pair = 0; pair < CHUNK / 2 && first > 0; pair += 8) { /* the chunk before */
            uint4 a = memory.operands[0][pair + member][top + group],
                  c = memory.operands[0][pair + member + 4][top + group];
            uint4 b = memory.operands[1][pair + member][left + group],
                  d = memory.operands[1][pair + member + 4][left + group];
            uint2 columns[] = {{b.x, d.x}, {b.y, d.y}, {b.z, d.z}, {b.w, d.w}};
            for (int j = 0; j < 4; j++) {
                mma_halves(sums[0][j], {a.x, a.y, c.x, c.y}, columns[j]);
                mma_halves(sums[1][j], {a.z, a.w, c.z, c.w}, columns[j]);
            }
        }
        __syncthreads();
        if (first >= count) break;
        for (int i = 0; i < 2; i++) next[i].store(memory.operands[i]);
        __syncthreads();
    }
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < 4; k++)
            memory.gradients[4 * (top + group) + 2 * i + k / 2][left + 2 * member + k % 2] = {
                sums[i][0][k], sums[i][1][k], sums[i][2][k], sums[i][3][k]};
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(BLOCK, 4)
    learn(float *states, const __grid_constant__ network net,
          const __grid_constant__ group_rates rates, const position *at, const float *batch,
          int count) {
    __shared__ learn_memory memory;
    int layer = 0, square = blockIdx.x, across;
    for (;; layer++) {
        across = pieces(padded(net.width[layer]), LEARN_SIDE);
        int squares = across * pieces(net.width[layer + 1], LEARN_SIDE);
        if (square < squares) break;
        square -= squares;
    }
    int in = padded(net.width[layer]), out = net.width[layer + 1];
    int top = square / across * LEARN_SIDE, own = threadIdx.x % QUADS,
        index = square % across * QUADS + own;
    float *state = states + size_t(blockIdx.y) * net.size, *weights = state + net.weights[layer];

    /* Past the edges a thread loads the last quad again, and its results are dropped. Four halves
     * take the room of two floats. */
    const float *deltas =
        state + net.deltas[layer + 1] + 2 * smaller(top / 4 + own, padded(out) / 4 - 1);
    const float *inputs =
        (layer ? state + net.values[layer] : batch) + 2 * smaller(index, in / 4 - 1);
    sum_over_samples(memory, deltas, padded(out), inputs, layer ? in : sample_size(net.width[0]),
                     count);
    if (4 * index >= in) return;

    adam_step step(rates.at[blockIdx.y], *at);
    float scale = fast_reciprocal(DELTA_SCALE * count);
    constexpr int AHEAD = 4; /* rows whose loads overlap */
#pragma unroll 1
    for (int first = threadIdx.x / QUADS; first < LEARN_SIDE; first += AHEAD * ROWS_AT_ONCE) {
        quad weight[AHEAD], mean[AHEAD], squared[AHEAD];
        for (int i = 0; i < AHEAD; i++) {
            const quad *place = (quad *)(weights + (top + first + i * ROWS_AT_ONCE) * in) + index;
            if (top + first + i * ROWS_AT_ONCE >= out) continue;
            weight[i] = *place;
            mean[i] = place[net.mean / 4];
            squared[i] = place[net.square / 4];
        }
        for (int i = 0; i < AHEAD; i++) {
            int unit = first + i * ROWS_AT_ONCE;
            if (top + unit >= out) continue;
            quad gradient = memory.gradients[unit][own],
                 *row = (quad *)(weights + (top + unit) * in);
            for (float &each : gradient.at) each *= scale;
            step.apply(weight[i], mean[i], squared[i], gradient);
            row[index] = weight[i];
            row[net.mean / 4 + index] = mean[i];
            row[net.square / 4 + index] = squared[i];
            ((uint2 *)(state + net.factors[layer] + (top + unit) * in))[index] =
                pack_weights(weight[i]);
        }
    }
}
