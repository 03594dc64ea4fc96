/* Models that stay on the chip: one cooperative launch makes, trains and scores several.
 *
 * A model has a team of blocks, one for each tile of its first layer's units. A layer's weights are
 * cut into patches of a tile by a panel. A block owns its tile's patches, which make up its slab,
 * and a share of the later layers' patches. It keeps them and their moments in shared memory, or in
 * device memory if they do not all fit. A step has three phases:
 *
 *   1. Each block takes the batch through its slab.                       Then the team meets.
 *   2. Each block takes a share of the rows through the later layers,
 *      the loss, and back.                                                Then the team meets.
 *   3. Each block computes its patches' gradients, and applies Adam.
 *
 * The tensor cores multiply halves, which have the 11 bits of TF32, and add in float. A matrix of
 * halves is stored in panels, [panel][row][PANEL], so a lane loads its operands straight into
 * registers: `group` picks the row, and `member` eight columns. The order of the terms of a sum is
 * free, so no lane needs another's. Samples stay bytes. A byte that is widened with zeros is the
 * subnormal half byte * 2^-24, and so is exact. */

static constexpr float BYTE_SCALE = float(1 << 24) / 255;
static constexpr float DELTA_SCALE = 32; /* lifts small deltas clear of the subnormals */
static constexpr int ROW_BYTES = 2 * PANEL;

extern __shared__ quad shared_memory[];

/* A lane's part of a TILE x TILE result: rows `group` and `group + 8`, units from `4 * member`. */
struct tile {
    float at[2][4];
};

/* A lane's part of a patch: units `2 * group` and the next, inputs from `8 * member`. */
struct patch_part {
    quad at[4]; /* [unit][first or second four inputs] */
};

struct patch_place {
    int layer, tile, panel;
};

/* Eight columns of a row, as halves. */
static __device__ uint4 widen(uint4 halves) { return halves; }
static __device__ uint4 widen(uint2 bytes) {
    return {__byte_perm(bytes.x, 0, 0x4140), __byte_perm(bytes.x, 0, 0x4342),
            __byte_perm(bytes.y, 0, 0x4140), __byte_perm(bytes.y, 0, 0x4342)};
}

/* Column `i` of two rows' four columns, as a pair of halves. */
static __device__ unsigned column(uint2 a, uint2 b, int i) {
    return __byte_perm(i < 2 ? a.x : a.y, i < 2 ? b.x : b.y, i % 2 ? 0x7632 : 0x5410);
}
static __device__ unsigned column(unsigned a, unsigned b, int i) {
    return __byte_perm(__byte_perm(a, b, i < 2 ? 0x5410 : 0x7632), 0, i % 2 ? 0x4341 : 0x4240);
}

/* Values and deltas stop at the largest half, and NaN stays. Weights do overflow, so that a model
 * that has diverged says so. */
static __device__ unsigned pack_saturated(float low, float high) {
    auto limit = [](float value) { return fabsf(value) > 65504 ? copysignf(65504, value) : value; };
    return pack_halves(limit(low), limit(high));
}

static __device__ float across_members(float value) {
    value += __shfl_xor_sync(~0u, value, 1);
    return value + __shfl_xor_sync(~0u, value, 2);
}

/* One thread of a team. */
struct trainer {
    const resident_launch &launch;
    const resident_model &model; /* in shared memory, as are the next two */
    uint4 *slab;                 /* the first layer's weights as halves */
    quad *kept;                  /* the first `kept_count` of the block's patches */
    int kept_count;
    char *memory;
    int rank, warp, lane, group, member;
    unsigned meetings;

    /* The batch. */
    const unsigned char *samples; /* at its first row, in the first panel */
    int sample_rows, count, parity;
    const unsigned char *labels;

    __device__ int blocks() const { return model.layers[0].tiles; }
    __device__ int row_tiles() const { return pieces(count, TILE); }
    __device__ int patch_count() const {
        return model.layers[0].panels + (model.later_patches - rank + blocks() - 1) / blocks();
    }

    __device__ void meet() {
        __syncthreads();
        meetings++;
        if (blocks() == 1) return;
        if (threadIdx.x == 0) {
            unsigned *arrivals = (unsigned *)(memory + model.barrier), all = meetings * blocks();
            increment_release(arrivals);
            while (int(load_acquire(arrivals) - all) < 0) continue;
        }
        __syncthreads();
    }

    /* Phase 1 writes the second layer's inputs while slower blocks still read those of the step
     * before, so there are two sets. */
    __device__ char *values(int layer) const {
        const resident_layer &of = model.layers[layer];
        return memory + of.values + (layer == 1 ? parity * of.panels * launch.rows * ROW_BYTES : 0);
    }

    /* Where this lane's four units of its first row are, in a matrix of halves. */
    __device__ uint2 *place_in(char *matrix, int row_tile, int unit_tile) const {
        int row = unit_tile / 2 * launch.rows + row_tile * TILE + group;
        return (uint2 *)(matrix + row * ROW_BYTES) + unit_tile % 2 * 4 + member;
    }

    /* ---- Products of rows and weights. ---- */

    /* `Eight` holds eight columns, and strides between panels are in those. Loads are made AHEAD
     * panels at a time, so that their latencies overlap. */
    template <int AHEAD, class Eight>
    __device__ tile multiply(const Eight *rows, size_t row_stride, const uint4 *weights,
                             int weight_stride, int panels) const {
        constexpr bool is_slab = sizeof(Eight) < sizeof(uint4); /* which has no latency to hide */
        rows += lane;
        weights += (group / 2 * 4 + group % 2) * 4 + member;
        float sums[2][4] = {};
#pragma unroll 1
        for (int left = panels; left > 0; left -= AHEAD, weights += AHEAD * weight_stride) {
            Eight upper[AHEAD], lower[AHEAD];
            uint4 fetched[AHEAD][2];
#pragma unroll
            for (int i = 0; i < AHEAD; i++, rows += row_stride) {
                upper[i] = i < left ? rows[0] : Eight{};
                lower[i] = i < left ? rows[32] : Eight{};
                for (int h = 0; h < 2 && !is_slab; h++)
                    fetched[i][h] = i < left ? weights[i * weight_stride + 8 * h] : uint4{};
            }
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                uint4 a = widen(upper[i]), c = widen(lower[i]);
                for (int h = 0; h < 2; h++) {
                    uint4 b = is_slab ? weights[smaller(i, left - 1) * weight_stride + 8 * h]
                                      : fetched[i][h];
                    mma_halves(sums[h], {a.x, c.x, a.y, c.y}, {b.x, b.y});
                    mma_halves(sums[h], {a.z, c.z, a.w, c.w}, {b.z, b.w});
                }
            }
        }
        float scale = is_slab ? BYTE_SCALE : 1;
        tile result;
        for (int row = 0; row < 2; row++)
            for (int i = 0; i < 4; i++) result.at[row][i] = scale * sums[i / 2][2 * row + i % 2];
        return result;
    }

    __device__ tile through_slab(int row_tile) const {
        return multiply<13>((const uint2 *)(samples + row_tile * TILE * PANEL),
                            size_t(sample_rows) * 4, slab, TILE * 4, model.layers[0].panels);
    }

    /* `weights` has `tiles` tiles of rows in each panel. */
    __device__ tile through(const char *rows, int row_tile, unsigned weights, int tiles,
                            int unit_tile, int panels) const {
        return multiply<5>((const uint4 *)(rows + row_tile * TILE * ROW_BYTES), launch.rows * 4,
                           (const uint4 *)(memory + weights) + unit_tile * TILE * 4,
                           tiles * TILE * 4, panels);
    }

    __device__ tile through_layer(int layer, int row_tile, int unit_tile) const {
        const resident_layer &of = model.layers[layer];
        return through(values(layer), row_tile, of.weights, of.tiles, unit_tile, of.panels);
    }

    /* Applies ReLU to a layer's outputs. The unit after the last is the constant 1. */
    __device__ void store_values(int layer, int row_tile, int unit_tile, tile sums) const {
        uint2 *place = place_in(values(layer + 1), row_tile, unit_tile);
        int one = model.layers[layer].outputs - unit_tile * TILE - 4 * member;
        for (int row = 0; row < 2; row++) {
            float *at = sums.at[row];
            for (int i = 0; i < 4; i++) at[i] = i == one ? 1 : relu(at[i]);
            place[row * 64] = {pack_saturated(at[0], at[1]), pack_saturated(at[2], at[3])};
        }
    }

    /* Stores the deltas of a layer's outputs twice: in panels for the layer before, and for the
     * gradient in the order in which lanes load them, with rows r and r + 8 as a pair. */
    __device__ void store_deltas(int layer, int row_tile, int unit_tile, tile deltas) const {
        const resident_layer &of = model.layers[layer];
        unsigned pairs[4];
        for (int i = 0; i < 4; i++) pairs[i] = pack_saturated(deltas.at[0][i], deltas.at[1][i]);
        uint2 *by_unit = (uint2 *)(memory + of.deltas_by_unit) +
                         (unit_tile * (launch.rows / TILE) + row_tile) * 64 + 16 * member +
                         group % 4 * 2 + group / 4;
        by_unit[0] = {pairs[0], pairs[1]};
        by_unit[8] = {pairs[2], pairs[3]};
        if (layer == 0) return;
        uint2 *place = place_in(memory + of.deltas, row_tile, unit_tile);
        place[0] = {__byte_perm(pairs[0], pairs[1], 0x5410),
                    __byte_perm(pairs[2], pairs[3], 0x5410)};
        place[64] = {__byte_perm(pairs[0], pairs[1], 0x7632),
                     __byte_perm(pairs[2], pairs[3], 0x7632)};
    }

    /* ---- Phase 2. ---- */

    /* The last layer and the loss, as judge() in arithmetic.h. The softmax is computed online, over
     * the tiles of classes. Their deltas need the final sum, so all tiles but the last are computed
     * twice. Without `score`, this is a training step. */
    __device__ void judge_rows(int row_tile, tally *score) const {
        int last = model.depth - 1, tiles = model.layers[last].tiles,
            classes = model.layers[last].outputs;
        int first_row = row_tile * TILE + group,
            label[] = {labels[first_row], labels[first_row + 8]};
        float infinity = __int_as_float(0x7f800000), most[] = {-infinity, -infinity};
        float sum[2] = {}, of_label[2] = {};
        int best[2] = {};
#pragma unroll 1
        for (int visit = 0; visit < (score ? tiles : 2 * tiles - 1); visit++) {
            int unit_tile = visit < tiles ? visit : visit - tiles,
                unit = unit_tile * TILE + 4 * member;
            tile outputs =
                last == 0 ? through_slab(row_tile) : through_layer(last, row_tile, unit_tile);
            for (int row = 0; row < 2; row++) {
                float *at = outputs.at[row], top = most[row], more = 0;
                for (int i = 0; i < 4; i++) {
                    if (unit + i >= classes) at[i] = -infinity;
                    if (unit + i == label[row]) of_label[row] = at[i];
                    top = fmaxf(top, at[i]);
                }
                for (int gap = 1; gap < 4; gap *= 2)
                    top = fmaxf(top, __shfl_xor_sync(~0u, top, gap));
                if (top > most[row]) best[row] = MAX_CLASSES;
                for (int i = 0; i < 4; i++) {
                    if (at[i] == top) best[row] = smaller(best[row], unit + i);
                    more += at[i] = __expf(at[i] - top);
                }
                if (visit < tiles)
                    sum[row] = sum[row] * __expf(most[row] - top) + across_members(more);
                most[row] = top;
                float scale = first_row + 8 * row < count ? DELTA_SCALE : 0,
                      share = fast_reciprocal(sum[row]);
                for (int i = 0; i < 4; i++)
                    at[i] = scale * (at[i] * share - (unit + i == label[row]));
            }
            if (!score && visit >= tiles - 1) store_deltas(last, row_tile, unit_tile, outputs);
        }
        if (!score) return;
        float loss = 0, correct = 0;
        for (int row = 0; row < 2; row++) {
            for (int gap = 1; gap < 4; gap *= 2)
                best[row] = smaller(best[row], __shfl_xor_sync(~0u, best[row], gap));
            float lead = most[row] - across_members(of_label[row]);
            if (first_row + 8 * row >= count) continue;
            loss += logf(sum[row]) + lead;
            correct += best[row] == label[row] && sum[row] > 0; /* not if an output is NaN */
        }
        for (int gap = 4; gap < 32; gap *= 2) {
            loss += __shfl_xor_sync(~0u, loss, gap);
            correct += __shfl_xor_sync(~0u, correct, gap);
        }
        if (lane == 0) tally_add(score, {loss, correct});
    }

    /* Takes the deltas of a layer's outputs back to its inputs, and through their ReLU. */
    __device__ void backpropagate(int layer, int row_tile, int unit_tile) const {
        const resident_layer &of = model.layers[layer];
        const uint2 *place = place_in(values(layer), row_tile, unit_tile);
        uint2 inputs[] = {place[0], place[64]};
        tile deltas = through(memory + of.deltas, row_tile, of.transposed, 2 * of.panels, unit_tile,
                              pieces(of.tiles, 2));
        for (int row = 0; row < 2; row++) {
            for (int i = 0; i < 4; i++) {
                bool is_active = (i < 2 ? inputs[row].x : inputs[row].y) >> i % 2 * 16 & 0x7fff;
                if (!is_active || unit_tile * TILE + 4 * member + i >= of.inputs)
                    deltas.at[row][i] = 0;
            }
        }
        store_deltas(layer - 1, row_tile, unit_tile, deltas);
    }

    /* Shares the block's tiles of rows, by `tiles` tiles of units, among its warps. */
    template <class Work> __device__ void for_each_tile(int tiles, Work work) const {
#pragma unroll 1
        for (int i = warp;; i += RESIDENT_WARPS) {
            int row_tile = rank + i / tiles * blocks();
            if (row_tile >= row_tiles()) break;
            work(row_tile, i % tiles);
        }
    }

    __device__ void through_later_layers(tally *score) const {
        int last = model.depth - 1;
#pragma unroll 1
        for (int layer = 1; layer < last; layer++) {
            for_each_tile(model.layers[layer].tiles, [&](int row_tile, int unit_tile) {
                store_values(layer, row_tile, unit_tile, through_layer(layer, row_tile, unit_tile));
            });
            __syncthreads();
        }
        for_each_tile(1, [&](int row_tile, int) { judge_rows(row_tile, score); });
#pragma unroll 1
        for (int layer = last; layer > 0 && !score; layer--) {
            __syncthreads();
            for_each_tile(model.layers[layer - 1].tiles, [&](int row_tile, int unit_tile) {
                backpropagate(layer, row_tile, unit_tile);
            });
        }
    }

    /* ---- Patches. ---- */

    __device__ patch_place locate(int patch) const {
        if (patch < model.layers[0].panels) return {0, rank, patch};
        int index = rank + (patch - model.layers[0].panels) * blocks(), layer = model.depth - 1;
        while (model.layers[layer].first_patch > index) layer--;
        index -= model.layers[layer].first_patch;
        return {layer, index / model.layers[layer].panels, index % model.layers[layer].panels};
    }

    /* A patch is [weights, means, squares][quad of a patch_part][lane]. These give the lane's
     * first. */
    __device__ quad *in_device_memory(int patch) const {
        return (quad *)(memory + model.patches +
                        size_t(rank * model.patches_per_block + patch) * PATCH_BYTES) +
               lane;
    }
    __device__ quad *state_of(int patch) const {
        return patch < kept_count ? kept + patch * (PATCH_BYTES / 16) + lane
                                  : in_device_memory(patch);
    }

    /* Rounds a patch's weights to halves, for the products of phases 1 and 2. */
    __device__ void publish(patch_place place, const patch_part &part) const {
        const resident_layer &of = model.layers[place.layer];
        const quad *at = part.at;
        for (int unit = 0; unit < 2; unit++) {
            const float *low = at[2 * unit].at, *high = at[2 * unit + 1].at;
            uint4 eight = {pack_halves(low[0], low[1]), pack_halves(low[2], low[3]),
                           pack_halves(high[0], high[1]), pack_halves(high[2], high[3])};
            int index = (2 * group + unit) * 4 + member;
            if (place.layer == 0)
                slab[place.panel * TILE * 4 + index] = eight;
            else
                ((uint4 *)(memory +
                           of.weights))[(place.panel * of.tiles + place.tile) * TILE * 4 + index] =
                    eight;
        }
        if (place.layer == 0) return;
        int input = (place.tile / 2 * of.panels + place.panel) * PANEL + 8 * member;
        unsigned *pairs =
            (unsigned *)(memory + of.transposed + input * ROW_BYTES) + place.tile % 2 * 8 + group;
        for (int i = 0; i < 8; i++)
            pairs[i * ROW_BYTES / 4] = pack_halves(at[i / 4].at[i % 4], at[2 + i / 4].at[i % 4]);
    }

    /* The deltas times a panel of inputs, summed over the batch. `Four` holds four columns. */
    template <int AHEAD, class Four>
    __device__ patch_part gradient(const uint4 *deltas, const Four *inputs, float scale) const {
        deltas += lane;
        inputs += 8 * member + group;
        float sums[4][4] = {};
#pragma unroll 1
        for (int left = row_tiles(); left > 0; left -= AHEAD) {
            uint4 a[AHEAD];
            Four b[AHEAD][4]; /* rows member, + 4, + 8 and + 12 */
#pragma unroll
            for (int i = 0; i < AHEAD; i++, deltas += 32, inputs += TILE * 8) {
                a[i] = i < left ? *deltas : uint4{};
                for (int row = 0; row < 4; row++) b[i][row] = i < left ? inputs[32 * row] : Four{};
            }
#pragma unroll
            for (int i = 0; i < AHEAD; i++)
                for (int j = 0; j < 4; j++)
                    mma_halves(sums[j], a[i],
                               {column(b[i][0], b[i][2], j), column(b[i][1], b[i][3], j)});
        }
        patch_part result;
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) result.at[i].at[j] = scale * sums[j][i];
        return result;
    }

    /* Phase 3, for one patch. */
    __device__ void learn(int patch, adam_step step) const {
        patch_place place = locate(patch);
        const uint4 *deltas = (const uint4 *)(memory + model.layers[place.layer].deltas_by_unit) +
                              place.tile * (launch.rows / TILE) * 32;
        float scale = fast_reciprocal(DELTA_SCALE * count);
        patch_part slopes =
            place.layer == 0
                ? gradient<8>(
                      deltas,
                      (const unsigned *)(samples + size_t(place.panel) * sample_rows * PANEL),
                      scale * BYTE_SCALE)
                : gradient<4>(
                      deltas,
                      (const uint2 *)(values(place.layer) + place.panel * launch.rows * ROW_BYTES),
                      scale);
        quad *state = state_of(patch);
        patch_part weights, means, squares;
        for (int i = 0; i < 4; i++) {
            weights.at[i] = state[32 * i];
            means.at[i] = state[32 * (4 + i)];
            squares.at[i] = state[32 * (8 + i)];
        }
        for (int i = 0; i < 4; i++) {
            step.apply(weights.at[i], means.at[i], squares.at[i], slopes.at[i]);
            state[32 * i] = weights.at[i];
            state[32 * (4 + i)] = means.at[i];
            state[32 * (8 + i)] = squares.at[i];
        }
        publish(place, weights);
    }

    /* Calls visit(weight, its offset in a network's layout, whether it is a bias) for the lane's
     * part of a patch, apart from the padding. */
    template <class Visit> __device__ void for_each_weight(int patch, Visit visit) const {
        patch_place place = locate(patch);
        const resident_layer &of = model.layers[place.layer];
#pragma unroll 1
        for (int i = 0; i < 16; i++) {
            int unit = place.tile * TILE + 2 * group + i / 8,
                input = place.panel * PANEL + 8 * member + i % 8;
            if (unit < of.outputs && input <= of.inputs)
                visit(state_of(patch)[i / 4 * 32].at[i % 4],
                      of.first_weight + unit * padded(of.inputs) + input, input == of.inputs);
        }
    }

    /* The launch's array starts as zeros. Between launches the patches are in device memory. */
    __device__ void load_patch(int patch) const {
#pragma unroll 1
        for (int i = 0; i < 12 && patch < kept_count; i++)
            state_of(patch)[32 * i] = launch.first_step ? in_device_memory(patch)[32 * i] : quad{};
        patch_place place = locate(patch);
        const resident_layer &of = model.layers[place.layer];
        if (launch.first_step == 0)
            for_each_weight(patch, [&](float &weight, int at, bool is_bias) {
                if (!is_bias) weight = first_weight(of.inputs, of.outputs, model.seed, at);
            });
        patch_part weights;
        for (int i = 0; i < 4; i++) weights.at[i] = state_of(patch)[32 * i];
        publish(place, weights);
    }

    __device__ void store_patch(int patch) const {
#pragma unroll 1
        for (int i = 0; i < 12 && patch < kept_count && !launch.is_last; i++)
            in_device_memory(patch)[32 * i] = state_of(patch)[32 * i];
        if (launch.is_last && model.result)
            for_each_weight(patch, [&](float weight, int at, bool) {
                ((float *)(memory + model.result))[at] = weight;
            });
    }

    /* store_values writes a constant 1 that lies in a tile. This writes those that start a new one.
     */
    __device__ void store_ones() {
#pragma unroll 1
        for (int layer = 1; layer < model.depth; layer++) {
            int one = model.layers[layer].inputs;
#pragma unroll 1
            for (parity = 0; parity < 2 && one % TILE == 0 && rank == 0; parity++)
                for (int row = threadIdx.x; row < launch.rows; row += blockDim.x)
                    ((unsigned short *)values(
                        layer))[(one / PANEL * launch.rows + row) * PANEL + one % PANEL] =
                        pack_halves(1, 0);
        }
    }

    __device__ void choose_batch(const unsigned char *bytes, resident_samples set, int first,
                                 int rows) {
        samples = bytes + size_t(first) * PANEL;
        labels = bytes + size_t(model.layers[0].panels) * set.rows * PANEL + first;
        sample_rows = set.rows;
        count = rows;
    }

    /* The samples do not all fit in the L2 cache. The last warp is idle in phase 2 of small
     * batches. */
    __device__ void prefetch_batch(const unsigned char *first) const {
        if (warp != RESIDENT_WARPS - 1) return;
#pragma unroll 1
        for (int panel = rank; panel < model.layers[0].panels; panel += blocks())
#pragma unroll 1
            for (int row = 4 * lane; row < count; row += 128)
                prefetch_to_l2(first + (size_t(panel) * sample_rows + row) * PANEL);
    }
};

/* The array starts with a tally for each warp of the grid. Shared memory has a copy of the model's
 * plan, the slab as halves, and then as many patches as fit. */
extern "C" __global__ void __launch_bounds__(32 * RESIDENT_WARPS, 1)
    train_resident(char *array, const resident_model *models, const unsigned char *train,
                   const unsigned char *test, const resident_launch launch) {
    constexpr int PLAN_QUADS = (sizeof(resident_model) + 127) / 128 * 8;
    resident_model &model = *(resident_model *)shared_memory;
    if (threadIdx.x < launch.models) {
        const resident_model &each = models[threadIdx.x];
        if (unsigned(blockIdx.x - each.first_block) < each.layers[0].tiles)
#pragma unroll 1
            for (int i = 0; i < sizeof model / 8; i++)
                ((uint2 *)&model)[i] = ((const uint2 *)&each)[i];
    }
    __syncthreads();
    int kept_from = PLAN_QUADS + model.layers[0].panels * SLAB_PANEL_BYTES / 16,
        lane = threadIdx.x % 32;
    trainer self = {launch,
                    model,
                    (uint4 *)(shared_memory + PLAN_QUADS),
                    shared_memory + kept_from,
                    (launch.shared_bytes - 16 * kept_from) / PATCH_BYTES,
                    array + model.memory,
                    int(blockIdx.x) - model.first_block,
                    int(threadIdx.x / 32),
                    lane,
                    lane / 4,
                    lane % 4,
                    2u * launch.first_step};
    self.store_ones();
#pragma unroll 1
    for (int patch = self.warp; patch < self.patch_count(); patch += RESIDENT_WARPS)
        self.load_patch(patch);

    /* Scoring continues the loop of training, so that the forward pass is compiled only once. */
    position at = launch.at;
    int unscored = launch.is_last ? launch.test.count : 0;
#pragma unroll 1
    for (int step = 0; step < launch.steps || unscored > 0; step++) {
        bool training = step < launch.steps;
        self.parity = step % 2;
        if (training) {
            self.choose_batch(train, launch.train, at.sample, launch.batch);
            advance(&at, launch.batch, launch.train.count);
        } else {
            self.choose_batch(test, launch.test, launch.test.count - unscored,
                              smaller(launch.rows, unscored));
            unscored -= self.count;
        }
        __syncthreads();
#pragma unroll 1
        for (int row_tile = self.warp; row_tile < self.row_tiles() && model.depth > 1;
             row_tile += RESIDENT_WARPS)
            self.store_values(0, row_tile, self.rank, self.through_slab(row_tile));
        self.meet();
        if (training) self.prefetch_batch(train + size_t(at.sample) * PANEL);
        self.through_later_layers(
            training ? nullptr : (tally *)array + blockIdx.x * RESIDENT_WARPS + self.warp);
        self.meet();
#pragma unroll 1
        for (int patch = self.warp; training && patch < self.patch_count(); patch += RESIDENT_WARPS)
            self.learn(patch, adam_step(model.rate, at));
    }
#pragma unroll 1
    for (int patch = self.warp; patch < self.patch_count(); patch += RESIDENT_WARPS)
        self.store_patch(patch);
}
