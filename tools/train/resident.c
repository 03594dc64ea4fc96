/* Lays out and launches models that stay on the chip. resident.cu describes the kernel. A group is
 * as many models, of any shapes, as have a multiprocessor for each of their blocks. */
#include "tools/train/gpu_path.h"
#include "tools/train/report.h"
#include "tools/train/resident_plan.h"

enum {
    MOST_SAMPLES = 1 << 27, /* in a set, which keeps indexes within an int */
    MOST_BATCH = 1024,      /* with more, cuBLAS's larger tiles are faster */
    /* The same holds if a block has more patches of the later layers than this, or proportionally
     * fewer where a batch is larger than USUAL_BATCH. */
    MOST_LATER_PATCHES = 64,
    USUAL_BATCH = 256,

    STEPS_PER_LAUNCH = 2048, /* so that a long run shows progress */
    MOST_FIXED_DEPTH =
        5, /* a kernel for one shape has code for each layer, and takes time to compile */
    ALIGNMENT = 128,
};

extern const char resident_text[];
static const weft_gpu_kernel *kernel;
static weft_gpu_array *sample_bytes;

/* A launch fills the card, so two groups have device memory at a time: one runs, and one is next.
 */
static weft_semaphore turns;

static int panels_of(int inputs) { return pieces(inputs + 1, PANEL); }
static int blocks_of(const network *net) { return pieces(net->width[1], TILE); }

bool resident_path_takes(const job *work, const network *net) {
    int64_t later_patches = 0;
    for (int layer = 1; layer < net->depth; layer++)
        later_patches +=
            (int64_t)panels_of(net->width[layer]) * pieces(net->width[layer + 1], TILE);
    int batch = work->batch > USUAL_BATCH ? work->batch : USUAL_BATCH;
    const dataset *data = &work->data;
    bool has_bytes =
        data->classes > 0 && data->train.count <= MOST_SAMPLES && data->test.count <= MOST_SAMPLES;
    /* Without a hidden layer, one block must have all the classes. */
    return gpu_in_halves && has_bytes && work->batch <= MOST_BATCH &&
           blocks_of(net) <= (net->depth > 1 ? gpu_card.multiprocessors : 1) &&
           (size_t)panels_of(net->width[0]) * SLAB_PANEL_BYTES <=
               gpu_card.block_shared_memory / 2 &&
           later_patches * batch <= (int64_t)blocks_of(net) * MOST_LATER_PATCHES * USUAL_BATCH;
}

static int group_size(const model *models, int most) {
    int count = 0, blocks = 0;
    while (count < most && (blocks += blocks_of(&models[count].net)) <= gpu_card.multiprocessors)
        count++;
    return count;
}

/* ---- Layouts. ---- */

static unsigned place(resident_layout *layout, size_t bytes) {
    unsigned start = layout->size;
    layout->size += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

static int whole_tiles(int rows) {
    return pieces(rows, ROW_TILES_AT_ONCE * TILE) * ROW_TILES_AT_ONCE * TILE;
}

/* A batch may start at the last sample, and is read in whole tiles. */
static resident_layout lay_out_samples(const job *work) {
    int train = work->data.train.count, test = work->data.test.count,
        scored = smaller(SCORED_AT_ONCE, test);
    int first_test = whole_tiles(train) + whole_tiles(work->batch);
    return (resident_layout){work->batch, whole_tiles(scored > work->batch ? scored : work->batch),
                             train,       test,
                             first_test,  first_test + whole_tiles(test)};
}

static resident_layout lay_out(const job *work, const network *net) {
    resident_layout layout = lay_out_samples(work);
    size_t half = 2, rows = layout.rows;
    layout.depth = net->depth;
    layout.barrier = place(&layout, sizeof(unsigned));
    for (int i = 0; i < net->depth; i++) {
        resident_layer *layer = &layout.layers[i];
        int inputs = net->width[i], outputs = net->width[i + 1];
        *layer = (resident_layer){
            inputs,         outputs, panels_of(inputs), pieces(outputs, TILE), layout.later_patches,
            net->weights[i]};
        size_t columns = (size_t)layer->panels * PANEL,
               units = (size_t)pieces(outputs, PANEL) * PANEL;
        layer->deltas_by_unit = place(&layout, rows * units * half);
        if (i == 0) continue;
        layer->deltas = place(&layout, rows * units * half);
        layer->weights = place(&layout, units * columns * half);
        layer->values = place(&layout, rows * columns * half);
        layer->transposed = place(&layout, units * columns * half);
        if (i == 1) {
            layer->other_values = place(&layout, rows * columns * half) - layer->values;
            layer->other_transposed = place(&layout, units * columns * half) - layer->transposed;
        }
        layout.later_patches += layer->panels * layer->tiles;
    }
    layout.patches_per_block =
        layout.layers[0].panels + pieces(layout.later_patches, blocks_of(net));
    int room = (int)gpu_card.block_shared_memory - kept_patches_at(&layout);
    layout.kept_per_block = smaller(layout.patches_per_block, room / PATCH_BYTES);
    layout.patches =
        place(&layout, (size_t)blocks_of(net) * layout.patches_per_block * PATCH_BYTES);
    layout.result = place(&layout, net->weight_count * sizeof(float));
    return layout;
}

/* ---- Setting up. ---- */

static int compile(const job *work) {
    const network *net = gpu_only_shape(work, &resident_path);
    bool is_fixed = net && net->depth <= MOST_FIXED_DEPTH;
    resident_layout layout = is_fixed ? lay_out(work, net) : (resident_layout){0};
    return gpu_compile(&kernel, resident_text, "train_resident", is_fixed ? &layout : NULL,
                       sizeof layout);
}

typedef struct packing {
    const dataset *data;
    resident_layout layout;
    unsigned char *bytes;
} packing;

static int pack_rows(int64_t begin, int64_t end, void *arg) {
    const packing *self = arg;
    int inputs = self->data->train.inputs, first_test = self->layout.first_test_row;
    size_t rows = self->layout.sample_rows, panels = panels_of(inputs);
    for (int64_t row = begin; row < end; row++) {
        const samples *set = row < first_test ? &self->data->train : &self->data->test;
        const float *sample =
            sample_at(set, (int)(row < first_test ? row : row - first_test) % set->count);
        for (size_t i = 0; i < panels * PANEL; i++)
            self->bytes[(i / PANEL * rows + row) * PANEL + i % PANEL] =
                i <= (size_t)inputs ? (unsigned char)(sample[i] * 255 + 0.25F) : 0;
        self->bytes[panels * rows * PANEL + row] = (unsigned char)sample[padded(inputs)];
    }
    return 0;
}

static int upload(const job *work) {
    packing self = {&work->data, lay_out_samples(work)};
    size_t rows = self.layout.sample_rows,
           size = rows * (panels_of(work->data.train.inputs) * PANEL + 1);
    self.bytes = weft_gc_alloc_data(size);
    int error = self.bytes ? weft_for(0, (int64_t)rows, pack_rows, &self) : WEFT_ENOMEM;
    return error ? error : gpu_array_from(&sample_bytes, self.bytes, size);
}

/* ---- Training. ---- */

static int take_steps(const job *work, int count, const weft_gpu_shape *shape,
                      weft_gpu_array *array, weft_gpu_array *plans) {
    resident_launch launch = {count, .keeps_weights = work->keeps_weights};
    weft_gpu_launch_options together = {sizeof together, .cooperative = true};
    weft_gpu_arg args[] = {
        {.write = array}, {.read = plans}, {.read = sample_bytes}, {.value = &launch}};
    int error = 0;
    while (!error && !launch.is_last) {
        launch.steps = smaller(work->steps - launch.first_step, STEPS_PER_LAUNCH);
        launch.is_last = launch.first_step + launch.steps == work->steps;
        error = weft_gpu_launch_with(kernel, shape, args, sizeof args / sizeof *args, &together);
        for (int i = 0; i < launch.steps; i++)
            advance(&launch.at, work->batch, work->data.train.count);
        launch.first_step += launch.steps;
        if (!error) error = weft_gpu_sync();
        progress_add((int64_t)count * launch.steps);
    }
    return error;
}

static int collect_results(const job *work, model *models, const resident_model *plans, int count,
                           weft_gpu_array *array) {
    int error = 0;
    const tally *tallies = gpu_download_part(&error, array, 0, plans->memory);
    for (int i = 0; i < count && !error; i++) {
        const network *net = &models[i].net;
        models[i].score = tally_total(tallies + plans[i].first_block * RESIDENT_WARPS,
                                      blocks_of(net) * RESIDENT_WARPS);
        if (work->keeps_weights)
            models[i].weights =
                gpu_download_part(&error, array, plans[i].memory + plans[i].layout.result,
                                  net->weight_count * sizeof(float));
    }
    return error;
}

static int train_in_turn(const job *work, model *models, int count) {
    resident_model *plans = weft_gc_alloc_data(count * sizeof *plans);
    if (!plans) return WEFT_ENOMEM;
    weft_gpu_shape shape = {.block = {32 * RESIDENT_WARPS}};
    size_t size = (size_t)gpu_card.multiprocessors * RESIDENT_WARPS * sizeof(tally);
    for (int i = 0; i < count; i++) {
        const network *net = &models[i].net;
        plans[i] =
            (resident_model){models[i].seed, size, (float)models[i].rate,
                             .first_block = (int)shape.grid[0], .layout = lay_out(work, net)};
        for (int layer = 0; layer < net->depth; layer++)
            plans[i].bounds[layer] = first_bound(net, layer);
        size += plans[i].layout.size;
        shape.grid[0] += blocks_of(net);
        /* What the blocks do not ask for serves as L1 cache. */
        size_t shared =
            kept_patches_at(&plans[i].layout) + plans[i].layout.kept_per_block * PATCH_BYTES;
        if (shape.shared_memory < shared) shape.shared_memory = shared;
    }
    weft_gpu_array *array, *uploaded;
    int error = gpu_array_from(&uploaded, plans, count * sizeof *plans);
    if (!error) error = weft_gpu_array_new(&array, size);
    if (!error) error = weft_gpu_fill(array, &(float){0}, sizeof(float));
    if (!error) error = take_steps(work, count, &shape, array, uploaded);
    if (!error) error = collect_results(work, models, plans, count, array);
    if (!error) error = weft_gpu_array_free(uploaded);
    return error ? error : weft_gpu_array_free(array);
}

static int train(const job *work, model *models, int count) {
    int error = weft_semaphore_acquire(&turns);
    if (error) return error;
    error = train_in_turn(work, models, count);
    weft_semaphore_release(&turns, 1);
    return error;
}

static int allow_two_groups(const job *work) {
    (void)work;
    return weft_semaphore_release(&turns, 2);
}

const gpu_path resident_path = {{compile, upload, allow_two_groups}, group_size, train};
