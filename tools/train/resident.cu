/* Models that stay on the chip: one cooperative launch makes, trains and scores several.
 *
 * A model has a team of blocks, one for each tile of its first layer's units. A layer's weights are
 * cut into patches of a tile by a panel. A block owns its tile's patches, which make up its slab,
 * and a share of the later layers' patches. It keeps them and their moments in shared memory, or in
 * device memory if they do not all fit. A step has these stages:
 *
 *   - For each layer, its product with the batch; after the last, the loss.
 *   - For each layer but the first, from the last, the deltas of its inputs.
 *   - For each patch, its gradient and Adam.
 *
 * The blocks share out each stage's tiles, and pass the results on through the L2 cache. The team
 * meets at a barrier after each stage, except that a block computes the deltas for its own slab,
 * and so goes from there to the next step's first product by itself. Slower blocks may meanwhile be
 * reading the second layer's inputs and transposed weights, so those have two sets, which steps use
 * in turn.
 *
 * A matrix of halves is stored in panels, [panel][row][PANEL], so a lane loads its operands
 * straight into registers: `group` picks the row, and `member` eight columns. The order of the
 * terms of a sum is free, so no lane needs another's. Samples stay bytes. A byte that is widened
 * with zeros is the subnormal half byte * 2^-24, and so is exact. */

static constexpr float BYTE_SCALE = float(1 << 24) / 255;
static constexpr int ROW_BYTES = 2 * PANEL;
static constexpr int PATCH_QUADS = PATCH_BYTES / 16 / 32; /* of one lane */
static constexpr int HALF_PANELS_AHEAD = 3;

extern __shared__ quad shared_memory[];

/* A lane's part of a TILE x TILE result: rows `group` and `group + 8`, units from `4 * member`. */
struct tile {
    quad at[2];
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

/* column(), for rows of bytes. */
static __device__ unsigned column(unsigned a, unsigned b, int i) {
    return __byte_perm(__byte_perm(a, b, i < 2 ? 0x5410 : 0x7632), 0, i % 2 ? 0x4341 : 0x4240);
}

static __device__ float across_members(float value) {
    value += __shfl_xor_sync(~0u, value, 1);
    return value + __shfl_xor_sync(~0u, value, 2);
}

/* Where all the models have one shape, resident.c defines FIXED_LAYOUT. The compiler then does the
 * indexing, which is otherwise most of the instructions. The results are the same. */
#ifdef FIXED_LAYOUT
static __device__ const resident_layout fixed_layout = FIXED_LAYOUT;
static __device__ const resident_layout &layout_of(const resident_model &) { return fixed_layout; }
static __device__ int divide(unsigned dividend, unsigned divisor) { return dividend / divisor; }
static constexpr int STAGES_UNROLLED = 2 * MAX_DEPTH, ROWS_UNROLLED = 2, BYTE_PANELS_AHEAD = 13;
#else
static __device__ const resident_layout &layout_of(const resident_model &model) {
    return model.layout;
}

/* For numbers below a million, in three instructions instead of twenty-five. */
static __device__ int divide(int dividend, int divisor) {
    return int((dividend + 0.5F) * fast_reciprocal(divisor));
}
static constexpr int STAGES_UNROLLED = 1, ROWS_UNROLLED = 1,
                     BYTE_PANELS_AHEAD = 7; /* indexing needs registers too */
#endif

/* One thread of a team. A stage's time is mostly the latency of one warp's instructions, so the
 * code avoids integer divisions, and issues loads long before it needs them. */
struct trainer {
    const resident_launch &launch;
    const resident_model &model; /* in shared memory */
    const resident_layout &layout;
    char *memory;
    const unsigned char *samples;
    int rank;                      /* of the block in its team */
    int warp, lane, group, member; /* the last two are lane / 4 and lane % 4, as in the PTX ISA */
    unsigned arrivals;    /* at the team's barrier, once all blocks have come as far as this one */
    int first_row, count; /* of the batch */
    int parity;           /* of the step */

    __device__ uint4 *slab() const { return (uint4 *)shared_memory + SLAB_AT / 16; }
    __device__ const unsigned char *batch_panel(int panel) const {
        return samples + (size_t(panel) * layout.sample_rows + first_row) * PANEL;
    }

    __device__ int blocks() const { return layout.layers[0].tiles; }
    __device__ int row_tiles() const { return unsigned(count + TILE - 1) / TILE; }

    /* The block has the items rank, rank + blocks(), and so on. */
    __device__ int share_of(int items) const {
        return divide(items + blocks() - 1 - rank, blocks());
    }
    __device__ int patch_count() const {
        return layout.layers[0].panels + share_of(layout.later_patches);
    }

    /* A barrier in two halves, so that the next stage's preparations overlap its latency. One
     * thread speaks for each block. Scoring arrives after the loss and again after the next first
     * product, with no wait between. That is safe, since the count is complete only once all have
     * done both. */
    __device__ bool is_representative() const {
        return threadIdx.x == 32 * (RESIDENT_WARPS - 1) && blocks() > 1;
    }

    __device__ void arrive() {
        __syncthreads();
        arrivals += blocks();
        if (is_representative()) increment_release((unsigned *)(memory + layout.barrier));
    }

    __device__ void wait_for_team() const {
        if (is_representative())
            while (int(load_acquire((unsigned *)(memory + layout.barrier)) - arrivals) < 0)
                continue;
        __syncthreads();
    }

    __device__ char *values(const resident_layer &of) const {
        return memory + (of.values + parity * of.other_values);
    }

    __device__ char *transposed(const resident_layer &of, int set) const {
        return memory + (of.transposed + set * of.other_transposed);
    }

    /* Where this lane's four units of its first row are, in a matrix of halves. */
    __device__ uint2 *place_in(char *matrix, int row_tile, unsigned unit_tile) const {
        unsigned row = unit_tile / 2 * layout.rows + row_tile * TILE + group;
        return (uint2 *)matrix + (row * (ROW_BYTES / 8) + unit_tile % 2 * 4 + member);
    }

    /* ---- Products of rows and weights. ---- */

    /* `Eight` holds eight columns, and strides between panels are in those. Loads are made AHEAD
     * panels at a time, so that their latencies overlap. */
    template <int AHEAD, class Eight>
    __device__ tile multiply(const Eight *rows, unsigned row_stride, const uint4 *weights,
                             unsigned weight_stride, int first_panel, int panels) const {
        /* Bytes are multiplied by the slab, which is in shared memory and so needs no early loads.
         */
        constexpr bool is_slab = sizeof(Eight) < sizeof(uint4);
        rows += size_t(first_panel) * row_stride + lane;
        weights += first_panel * weight_stride + (group / 2 * 4 + group % 2) * 4 + member;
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
            __syncwarp(); /* keeps the compiler from putting off the loads */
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
            for (int i = 0; i < 4; i++) result.at[row].at[i] = scale * sums[i / 2][2 * row + i % 2];
        return result;
    }

    /* Every thread of the block calls this. Warps share a tile in runs of 2^shift, and the first of
     * each run gets the sum. */
    __device__ void add_partials(tile &sum, int shift) const {
        int part = warp & ((1 << shift) - 1);
        quad *own = shared_memory + PARTIALS_AT / 16 + (warp - (warp >> shift) - 1) * 64 + lane;
        for (int row = 0; row < 2 && part; row++) own[32 * row] = sum.at[row];
        __syncthreads();
#pragma unroll 1
        for (int other = 1; other < 1 << shift && !part; other++) {
            for (int row = 0; row < 2; row++) {
                quad more = own[64 * other + 32 * row];
                for (int i = 0; i < 4; i++) sum.at[row].at[i] += more.at[i];
            }
        }
    }

    /* ---- What becomes of a tile. ---- */

    /* Applies ReLU to a layer's outputs. The unit after the last is the constant 1. */
    __device__ void store_values(int layer, int row_tile, int unit_tile, tile sums,
                                 bool is_training) const {
        uint2 *place = place_in(values(layout.layers[layer + 1]), row_tile, unit_tile);
        int one = layout.layers[layer].outputs - unit_tile * TILE - 4 * member;
        for (int row = 0; row < 2; row++) {
            float *at = sums.at[row].at;
            for (int i = 0; i < 4; i++) at[i] = i == one ? 1 : relu(at[i]);
            place[row * 64] = pack_values(sums.at[row], is_training);
        }
    }

    /* Takes deltas back through the ReLU that gave a layer these inputs. */
    __device__ tile masked(int layer, int unit_tile, tile deltas, const uint2 inputs[2]) const {
        int units = layout.layers[layer].inputs - unit_tile * TILE - 4 * member;
        for (int row = 0; row < 2; row++) {
            for (int i = 0; i < 4; i++) {
                bool is_active = (i < 2 ? inputs[row].x : inputs[row].y) & 0x7fff << i % 2 * 16;
                deltas.at[row].at[i] = is_active & (i < units) ? deltas.at[row].at[i] : 0;
            }
        }
        return deltas;
    }

    /* Stores the deltas of a layer's outputs twice: in panels for the layer before, and for the
     * gradient in the order in which lanes load them, with rows r and r + 8 as a pair. */
    __device__ void store_deltas(int layer, int row_tile, int unit_tile, tile deltas) const {
        const resident_layer &of = layout.layers[layer];
        unsigned pairs[4];
        for (int i = 0; i < 4; i++)
            pairs[i] = pack_saturated(deltas.at[0].at[i], deltas.at[1].at[i]);
        uint2 *by_unit = (uint2 *)(memory + of.deltas_by_unit) +
                         unsigned(unit_tile * layout.rows * 4 + row_tile * 64 + 16 * member +
                                  group % 4 * 2 + group / 4);
        by_unit[0] = {pairs[0], pairs[1]};
        by_unit[8] = {pairs[2], pairs[3]};
        if (layer == 0) return;
        uint2 *place = place_in(memory + of.deltas, row_tile, unit_tile);
        place[0] = {__byte_perm(pairs[0], pairs[1], 0x5410),
                    __byte_perm(pairs[2], pairs[3], 0x5410)};
        place[64] = {__byte_perm(pairs[0], pairs[1], 0x7632),
                     __byte_perm(pairs[2], pairs[3], 0x7632)};
    }

    /* The loss, as judge() in arithmetic.h, from the outputs of all the tiles of classes. Those
     * past the last class are minus infinity. Without `score`, this is a training step. */
    __device__ void judge_rows(int row_tile, const tile *outputs, const int labels[2],
                               tally *score) const {
        int last = layout.depth - 1, tiles = layout.layers[last].tiles;
        float most[] = {outputs->at[0].at[0], outputs->at[1].at[0]}, sum[2] = {};
#pragma unroll 1
        for (int index = 0; index < tiles; index++)
            for (int i = 0; i < 8; i++)
                most[i / 4] = fmaxf(most[i / 4], outputs[index].at[i / 4].at[i % 4]);
        for (int i = 0; i < 4; i++)
            most[i % 2] = fmaxf(most[i % 2], __shfl_xor_sync(~0u, most[i % 2], 1 + i / 2));
#pragma unroll 1
        for (int index = 0; index < tiles; index++)
            for (int i = 0; i < 8; i++)
                sum[i / 4] += fast_exp(outputs[index].at[i / 4].at[i % 4] - most[i / 4]);
        for (int row = 0; row < 2; row++) sum[row] = across_members(sum[row]);

        int rows_left = count - row_tile * TILE - group;
#pragma unroll 1
        for (int index = 0; index < tiles && !score; index++) {
            tile deltas = outputs[index];
            for (int row = 0; row < 2; row++) {
                float scale = 8 * row < rows_left ? DELTA_SCALE : 0,
                      share = scale * fast_reciprocal(sum[row]);
                float *at = deltas.at[row].at;
                for (int i = 0; i < 4; i++)
                    at[i] = fast_exp(at[i] - most[row]) * share -
                            (index * TILE + 4 * member + i == labels[row] ? scale : 0);
            }
            store_deltas(last, row_tile, index, deltas);
        }
        if (score) score_rows(outputs, tiles, rows_left, labels, most, sum, score);
    }

    /* A row is correct if its label's output is the greatest, and no earlier class's equals it. */
    __device__ void score_rows(const tile *outputs, int tiles, int rows_left, const int labels[2],
                               const float most[2], const float sum[2], tally *score) const {
        float loss = 0, correct = 0;
#pragma unroll 1
        for (int row = 0; row < 2; row++) {
            float top = row ? most[1] : most[0], total = row ? sum[1] : sum[0], lead = 0, ties = 0;
            int label = row ? labels[1] : labels[0];
#pragma unroll 1
            for (int i = 0; i < 4 * tiles; i++) {
                int unit = i / 4 * TILE + 4 * member + i % 4;
                float output = outputs[i / 4].at[row].at[i % 4];
                lead += unit == label ? top - output : 0;
                ties += unit < label && output == top;
            }
            lead = across_members(lead);
            ties = across_members(ties);
            loss += 8 * row < rows_left ? __logf(total) + lead : 0;
            correct +=
                8 * row < rows_left && lead + ties == 0 && total > 0; /* not if an output is NaN */
        }
#pragma unroll 1
        for (int gap = 4; gap < 32; gap *= 2) {
            loss += __shfl_xor_sync(~0u, loss, gap);
            correct += __shfl_xor_sync(~0u, correct, gap);
        }
        if (lane == 0) tally_add(score, {loss, correct});
    }

    /* The logarithm of the number of warps that share each item of a stage, by splitting its
     * panels. Splitting pays while warps are idle, and a warp would need several rounds of loads.
     */
    __device__ int split_of(int items_per_row_tile, int panels) const {
        int items = divide(
            unsigned(layout.batch + TILE - 1) / TILE * items_per_row_tile + blocks() - 1, blocks());
        return (items <= RESIDENT_WARPS / 2 && panels > HALF_PANELS_AHEAD) +
               (items <= RESIDENT_WARPS / MOST_SPLITS && panels > 2 * HALF_PANELS_AHEAD);
    }

    /* One stage: a layer's outputs, or the deltas of its inputs. An item is a tile of those, except
     * that an item of the loss has all of its rows' classes. The stage begins by waiting for the
     * team, unless it reads only the samples. */
    __device__ __forceinline__ void run_stage(int layer, bool is_backward, tally *score) const {
        const resident_layer &of = layout.layers[layer];
        bool is_loss = !is_backward && layer == layout.depth - 1;
        int across =
            is_loss ? 1 : layout.layers[is_backward ? layer - 1 : layer].tiles; /* items in a row */
        int items = share_of(row_tiles() * across);
        int panels = is_backward ? unsigned(of.tiles + 1) / 2 : of.panels,
            shift = split_of(across, panels);
        int part = warp & ((1 << shift) - 1), first_panel = part * panels >> shift;
        int own_panels = ((part + 1) * panels >> shift) - first_panel;
        const char *rows = is_backward ? memory + of.deltas : values(of);
        const char *weights = is_backward ? transposed(of, parity) : memory + of.weights;
        unsigned weight_rows = is_backward ? of.panels * PANEL : of.tiles * TILE;
        if (layer > 0) wait_for_team();

#pragma unroll 1
        for (int first = 0; first < items; first += RESIDENT_WARPS >> shift) {
            bool has_item = first + (warp >> shift) < items, finishes = has_item && part == 0;
            int item = rank + (first + (warp >> shift)) * blocks();
            int row_tile = divide(item, across), unit_tile = item - row_tile * across,
                labels[2] = {};
            uint2 inputs[2] = {};
            for (int row = 0; row < 2 && finishes; row++) {
                if (is_backward) inputs[row] = place_in(values(of), row_tile, unit_tile)[64 * row];
                if (is_loss) labels[row] = label_of(first_row + row_tile * TILE + group + 8 * row);
            }
            tile sum, outputs[MAX_CLASSES / TILE];
#pragma unroll 1
            for (int index = 0; index < (is_loss ? of.tiles : 1); index++) {
                if (first + index > 0 && shift)
                    __syncthreads(); /* the last partials have been read */
                sum = {};
                if (has_item && layer == 0)
                    sum = multiply<BYTE_PANELS_AHEAD>(
                        (const uint2 *)batch_panel(0) + row_tile * TILE * 4, layout.sample_rows * 4,
                        slab(), TILE * 4, first_panel, own_panels);
                else if (has_item)
                    sum = multiply<HALF_PANELS_AHEAD>(
                        (const uint4 *)rows + row_tile * TILE * 4, layout.rows * 4,
                        (const uint4 *)weights + (unit_tile + index) * TILE * 4, weight_rows * 4,
                        first_panel, own_panels);
                if (shift) add_partials(sum, shift);
                if (!is_loss || !finishes) continue;
                for (int i = 0; i < 8; i++)
                    if (index * TILE + 4 * member + i % 4 >= of.outputs)
                        sum.at[i / 4].at[i % 4] = -__int_as_float(0x7f800000);
                outputs[index] = sum;
            }
            if (!finishes) continue;
            if (is_loss)
                judge_rows(row_tile, outputs, labels, score);
            else if (is_backward)
                store_deltas(layer - 1, row_tile, unit_tile, masked(layer, unit_tile, sum, inputs));
            else
                store_values(layer, row_tile, unit_tile, sum, !score);
        }
    }

    /* ---- Patches. Their layers are not known to the compiler, so these read the layout's copy in
     * shared memory. ---- */

    __device__ patch_place locate(int patch) const {
        if (patch < layout.layers[0].panels) return {0, rank, patch};
        int index = rank + (patch - layout.layers[0].panels) * blocks(), layer = layout.depth - 1;
#pragma unroll 1
        while (model.layout.layers[layer].first_patch > index) layer--;
        index -= model.layout.layers[layer].first_patch;
        int unit_tile = divide(index, model.layout.layers[layer].panels);
        return {layer, unit_tile, index - unit_tile * model.layout.layers[layer].panels};
    }

    /* A patch is [weights, means, squares][quad of a patch_part][lane]. These give the lane's
     * first. */
    __device__ quad *in_device_memory(int patch) const {
        return (quad *)(memory + layout.patches) +
               unsigned((rank * layout.patches_per_block + patch) * (PATCH_BYTES / 16) + lane);
    }
    __device__ quad *state_of(int patch) const {
        return patch < layout.kept_per_block ? shared_memory + kept_patches_at(&layout) / 16 +
                                                   patch * (PATCH_BYTES / 16) + lane
                                             : in_device_memory(patch);
    }

    /* Rounds a patch's weights to halves, for the products of the next step. */
    __device__ void publish(patch_place place, const patch_part &part) const {
        const resident_layer &of = model.layout.layers[place.layer];
        uint4 rows[2];
        for (int unit = 0; unit < 2; unit++) {
            uint2 low = pack_weights(part.at[2 * unit]), high = pack_weights(part.at[2 * unit + 1]);
            rows[unit] = {low.x, low.y, high.x, high.y};
        }
        if (place.layer == 0) {
            for (int unit = 0; unit < 2; unit++)
                slab()[place.panel * TILE * 4 + (2 * group + unit) * 4 + member] = rows[unit];
            return;
        }
        uint4 *weights =
            (uint4 *)(memory + of.weights) +
            unsigned((place.panel * of.tiles + place.tile) * TILE * 4 + 8 * group + member);
        for (int unit = 0; unit < 2; unit++) weights[4 * unit] = rows[unit];
        unsigned input = (place.tile / 2 * of.panels + place.panel) * PANEL + 8 * member;
        unsigned *pairs = (unsigned *)transposed(of, !parity) +
                          (input * (ROW_BYTES / 4) + place.tile % 2 * 8 + group);
        for (int i = 0; i < 4; i++) {
            pairs[i * ROW_BYTES / 4] =
                column({rows[0].x, rows[0].y}, uint2{rows[1].x, rows[1].y}, i);
            pairs[(4 + i) * ROW_BYTES / 4] =
                column({rows[0].z, rows[0].w}, uint2{rows[1].z, rows[1].w}, i);
        }
    }

    /* The deltas times a panel of inputs, summed over the batch. `Four` holds four columns. The
     * rows past the batch have deltas of zero. */
    template <class Four>
    __device__ patch_part gradient(const uint4 *deltas, const Four *inputs, float scale) const {
        deltas += lane;
        inputs += 8 * member + group;
        float sums[4][4] = {};
#pragma unroll ROWS_UNROLLED
        for (int left = layout.batch; left > 0; left -= ROW_TILES_AT_ONCE * TILE) {
            uint4 a[ROW_TILES_AT_ONCE];
            Four b[ROW_TILES_AT_ONCE][4]; /* rows member, + 4, + 8 and + 12 */
#pragma unroll
            for (int i = 0; i < ROW_TILES_AT_ONCE; i++, deltas += 32, inputs += TILE * 8) {
                a[i] = *deltas;
                for (int row = 0; row < 4; row++) b[i][row] = inputs[32 * row];
            }
            __syncwarp();
#pragma unroll
            for (int i = 0; i < ROW_TILES_AT_ONCE; i++)
                for (int j = 0; j < 4; j++)
                    mma_halves(sums[j], a[i],
                               {column(b[i][0], b[i][2], j), column(b[i][1], b[i][3], j)});
        }
        patch_part result;
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) result.at[i].at[j] = scale * sums[j][i];
        return result;
    }

    __device__ void learn(int patch, adam_step step) const {
        patch_place place = locate(patch);
        const resident_layer &of = model.layout.layers[place.layer];
        const uint4 *deltas =
            (const uint4 *)(memory + of.deltas_by_unit) + unsigned(place.tile * layout.rows * 2);
        float scale = fast_reciprocal(DELTA_SCALE * layout.batch);
        patch_part slopes =
            place.layer == 0
                ? gradient(deltas, (const unsigned *)batch_panel(place.panel), scale * BYTE_SCALE)
                : gradient(deltas,
                           (const uint2 *)values(of) + unsigned(place.panel * layout.rows * 8),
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

    /* The offset in a network's layout of number i of the lane's weights in a patch, or -1 if that
     * is padding. Biases count only `with_biases`. */
    __device__ int offset_of(patch_place place, int i, bool with_biases) const {
        const resident_layer &of = model.layout.layers[place.layer];
        int unit = place.tile * TILE + 2 * group + i / 8,
            input = place.panel * PANEL + 8 * member + i % 8;
        return unit < of.outputs && input < of.inputs + with_biases
                   ? of.first_weight + unit * padded(of.inputs) + input
                   : -1;
    }

    /* The launch's array starts as zeros. Between launches the patches are in device memory. */
    __device__ void load_patch(int patch) const {
        patch_place place = locate(patch);
        quad *state = state_of(patch);
#pragma unroll 1
        for (int i = 0; i < PATCH_QUADS; i++)
            state[32 * i] = launch.first_step ? in_device_memory(patch)[32 * i] : quad{};
#pragma unroll 1
        for (int i = 0; i < 16 && launch.first_step == 0; i++) {
            int at = offset_of(place, i, false);
            if (at >= 0)
                state[i / 4 * 32].at[i % 4] =
                    first_weight(model.bounds[place.layer], model.seed, at);
        }
        publish(place, {state[0], state[32], state[64], state[96]});
    }

    __device__ void store_patch(int patch) const {
        patch_place place = locate(patch);
        const quad *state = state_of(patch);
#pragma unroll 1
        for (int i = 0; i < PATCH_QUADS && !launch.is_last; i++)
            in_device_memory(patch)[32 * i] = state[32 * i];
#pragma unroll 1
        for (int i = 0; i < 16 && launch.is_last && launch.keeps_weights; i++) {
            int at = offset_of(place, i, true);
            if (at >= 0) ((float *)(memory + layout.result))[at] = state[i / 4 * 32].at[i % 4];
        }
    }

    /* store_values writes a constant 1 that lies in a tile. This writes those that start a new one.
     */
    __device__ void store_ones() const {
#pragma unroll 1
        for (int layer = 1; layer < layout.depth && rank == 0; layer++) {
            const resident_layer &of = layout.layers[layer];
            char *first = memory + of.values + of.inputs / PANEL * layout.rows * ROW_BYTES +
                          of.inputs % PANEL * 2;
#pragma unroll 1
            for (int row = threadIdx.x; row < layout.rows && of.inputs % TILE == 0;
                 row += 32 * RESIDENT_WARPS)
                for (int set = 0; set < 2; set++)
                    *(unsigned *)(first + set * of.other_values + row * ROW_BYTES) =
                        pack_halves(1, 0);
        }
    }

    __device__ int label_of(int row) const {
        return samples[size_t(layout.layers[0].panels) * layout.sample_rows * PANEL + row];
    }

    /* The samples do not all fit in the L2 cache. The last warp but one has little else to do. */
    __device__ void prefetch_next_batch(int next_row) const {
#pragma unroll 1
        for (int panel = rank; panel < layout.layers[0].panels && warp == RESIDENT_WARPS - 2;
             panel += blocks())
#pragma unroll 1
            for (int row = 4 * lane; row < layout.batch; row += 128)
                prefetch_to_l2(batch_panel(panel) +
                               (long long)(next_row - first_row + row) * PANEL);
    }
};

/* The array starts with a tally for each warp of the grid. */
extern "C" __global__ void __launch_bounds__(32 * RESIDENT_WARPS, 1)
    train_resident(char *array, const resident_model *models, const unsigned char *samples,
                   const __grid_constant__ resident_launch launch) {
    resident_model &model = *(resident_model *)shared_memory;
    if (threadIdx.x < launch.models) {
        const resident_model &each = models[threadIdx.x];
        if (unsigned(blockIdx.x - each.first_block) < each.layout.layers[0].tiles)
#pragma unroll 1
            for (int i = 0; i < sizeof model / 8; i++)
                ((uint2 *)&model)[i] = ((const uint2 *)&each)[i];
    }
    __syncthreads();
    const resident_layout &layout = layout_of(model);
    int lane = threadIdx.x % 32, depth = layout.depth;
    trainer self = {launch,
                    model,
                    layout,
                    array + model.memory,
                    samples,
                    int(blockIdx.x) - model.first_block,
                    int(threadIdx.x / 32),
                    lane,
                    lane / 4,
                    lane % 4};
    int arrivals_per_step = 2 * depth - 2; /* after each stage but the last */
    self.arrivals = unsigned(arrivals_per_step * self.blocks()) * launch.first_step;
    self.store_ones();
    self.parity = 1; /* as if after a step before the first */
    int patches = self.patch_count();
#pragma unroll 1
    for (int patch = self.warp; patch < patches; patch += RESIDENT_WARPS) self.load_patch(patch);

    /* Scoring continues the loop of training, so that the forward stages are compiled only once. */
    position at = launch.at;
    int unscored = launch.is_last ? layout.test_count : 0;
#pragma unroll 1
    for (int step = 0; step < launch.steps || unscored > 0; step++) {
        bool training = step < launch.steps;
        self.parity = step % 2;
        self.first_row =
            training ? at.sample : layout.first_test_row + layout.test_count - unscored;
        self.count = training ? layout.batch : smaller(layout.rows, unscored);
        if (training)
            advance(&at, layout.batch, layout.train_count);
        else
            unscored -= self.count;
        __syncthreads();
#pragma unroll STAGES_UNROLLED
        for (int stage = 0; stage < 2 * depth - 1; stage++) {
            bool is_backward = stage >= depth;
            if (is_backward && !training) break;
            if (stage == depth - 1) self.prefetch_next_batch(at.sample);
            self.run_stage(is_backward ? 2 * depth - 1 - stage : stage, is_backward,
                           training ? nullptr
                                    : (tally *)array + blockIdx.x * RESIDENT_WARPS + self.warp);
            if (stage == 2 * depth - 2)
                __syncthreads();
            else
                self.arrive();
        }
#pragma unroll 1
        for (int patch = self.warp; training && patch < patches; patch += RESIDENT_WARPS)
            self.learn(patch, adam_step(model.rate, at));
    }
#pragma unroll 1
    for (int patch = self.warp; patch < patches; patch += RESIDENT_WARPS) self.store_patch(patch);
}
