/* Lays out and launches models that stay on the chip. resident.cu describes the kernel. A group is
 * as many models, of any shapes, as have a multiprocessor for each of their blocks. */
#include "tools/train/gpu_path.h"
#include "tools/train/report.h"
#include "tools/train/resident_plan.h"

enum {
    /* Each block reads all the later layers' weights for its rows, and updates its share of them.
     * Past these sizes, cuBLAS's products over the whole card are faster. */
    MOST_BATCH = 1024,
    MOST_LATER_PATCHES = 1024,
    MOST_LATER_PATCHES_PER_BLOCK = 64,

    SCORED_AT_ONCE = 1024,
    SAMPLES_PER_LAUNCH = 1 << 20, /* so that a long run shows progress */
    ALIGNMENT = 128,
    PLAN_BYTES = (sizeof(resident_model) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT,
};

extern const char resident_text[];
static const weft_gpu_kernel *kernel;
static weft_gpu_array *train_bytes, *test_bytes;

static int panels_of(int inputs) { return pieces(inputs + 1, PANEL); }
static int blocks_of(const network *net) { return pieces(net->width[1], TILE); }

bool resident_path_takes(const job *work, const network *net) {
    int64_t later_patches = 0;
    for (int layer = 1; layer < net->depth; layer++)
        later_patches +=
            (int64_t)panels_of(net->width[layer]) * pieces(net->width[layer + 1], TILE);
    bool has_bytes = net->classifies; /* only images are classified */
    /* Without a hidden layer, one block must have all the classes. */
    return gpu_rounds_products && has_bytes && work->batch <= MOST_BATCH &&
           blocks_of(net) <= (net->depth > 1 ? gpu_card.multiprocessors : 1) &&
           (size_t)panels_of(net->width[0]) * SLAB_PANEL_BYTES <=
               gpu_card.block_shared_memory / 2 &&
           later_patches <=
               smaller(MOST_LATER_PATCHES, blocks_of(net) * MOST_LATER_PATCHES_PER_BLOCK);
}

static int group_size(const model *models, int most) {
    int count = 0, blocks = 0;
    while (count < most && (blocks += blocks_of(&models[count].net)) <= gpu_card.multiprocessors)
        count++;
    return count;
}

/* ---- Setting up. ---- */

static int compile(const job *work) {
    (void)work;
    return weft_gpu_kernel_get(&kernel, resident_text, "train_resident");
}

/* A batch may start at the last sample, and is read in whole tiles. Panels start on cache lines. */
static resident_samples layout_of(const samples *set) {
    return (resident_samples){set->count, pieces(set->count + MOST_BATCH, TILE) * TILE};
}

typedef struct packing {
    const samples *set;
    unsigned char *bytes;
} packing;

static int pack_rows(int64_t begin, int64_t end, void *arg) {
    const packing *self = arg;
    int inputs = self->set->inputs;
    size_t rows = layout_of(self->set).rows, panels = panels_of(inputs);
    for (int64_t row = begin; row < end; row++) {
        const float *sample = sample_at(self->set, (int)(row % self->set->count));
        for (size_t i = 0; i < panels * PANEL; i++)
            self->bytes[(i / PANEL * rows + row) * PANEL + i % PANEL] =
                i <= (size_t)inputs ? (unsigned char)(sample[i] * 255 + 0.25F) : 0;
        self->bytes[panels * rows * PANEL + row] = (unsigned char)sample[padded(inputs)];
    }
    return 0;
}

static int upload(weft_gpu_array **array, const samples *set) {
    size_t rows = layout_of(set).rows, size = rows * (panels_of(set->inputs) * PANEL + 1);
    packing self = {set, weft_gc_alloc_data(size)};
    int error = self.bytes ? weft_for(0, (int64_t)rows, pack_rows, &self) : WEFT_ENOMEM;
    return error ? error : gpu_array_from(array, self.bytes, size);
}

static int upload_train(const job *work) { return upload(&train_bytes, &work->data.train); }
static int upload_test(const job *work) { return upload(&test_bytes, &work->data.test); }

/* ---- Training. ---- */

static unsigned place(size_t *end, size_t bytes) {
    size_t start = *end;
    *end += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return (unsigned)start;
}

/* Fills in the offsets of a model's plan, and returns the size of its memory. */
static size_t lay_out(resident_model *plan, const network *net, size_t rows, bool keeps_weights) {
    size_t end = 0, half = 2;
    plan->depth = net->depth;
    plan->barrier = place(&end, sizeof(unsigned));
    for (int i = 0; i < net->depth; i++) {
        resident_layer *layer = &plan->layers[i];
        int inputs = net->width[i], outputs = net->width[i + 1];
        *layer = (resident_layer){
            inputs,         outputs, panels_of(inputs), pieces(outputs, TILE), plan->later_patches,
            net->weights[i]};
        size_t columns = (size_t)layer->panels * PANEL,
               units = (size_t)pieces(outputs, PANEL) * PANEL;
        layer->deltas_by_unit = place(&end, rows * units * half);
        if (i == 0) continue;
        layer->deltas = place(&end, rows * units * half);
        layer->values = place(&end, (i == 1 ? 2 : 1) * rows * columns * half);
        layer->weights = place(&end, units * columns * half);
        layer->transposed = place(&end, units * columns * half);
        plan->later_patches += layer->panels * layer->tiles;
    }
    plan->patches_per_block = plan->layers[0].panels + pieces(plan->later_patches, blocks_of(net));
    plan->patches = place(&end, (size_t)blocks_of(net) * plan->patches_per_block * PATCH_BYTES);
    if (keeps_weights) plan->result = place(&end, net->weight_count * sizeof(float));
    return end;
}

/* What a block would need to keep all of its patches. What it does not ask for is L1 cache. */
static size_t shared_bytes_of(const resident_model *plan) {
    return PLAN_BYTES + (size_t)plan->layers[0].panels * SLAB_PANEL_BYTES +
           (size_t)plan->patches_per_block * PATCH_BYTES;
}

static int take_steps(const job *work, resident_launch launch, int blocks, weft_gpu_array *array,
                      weft_gpu_array *plans) {
    weft_gpu_shape shape = {{blocks}, {32 * RESIDENT_WARPS}, launch.shared_bytes};
    weft_gpu_launch_options together = {sizeof together, .cooperative = true};
    weft_gpu_arg args[] = {{.write = array},
                           {.read = plans},
                           {.read = train_bytes},
                           {.read = test_bytes},
                           {.value = &launch}};
    int error = 0;
    while (!error && !launch.is_last) {
        launch.steps = smaller(work->steps - launch.first_step,
                               SAMPLES_PER_LAUNCH / (pieces(work->batch, 256) * 256));
        launch.is_last = launch.first_step + launch.steps == work->steps;
        error = weft_gpu_launch_with(kernel, &shape, args, sizeof args / sizeof *args, &together);
        for (int i = 0; i < launch.steps; i++) advance(&launch.at, work->batch, launch.train.count);
        launch.first_step += launch.steps;
        if (!error) error = weft_gpu_sync();
        progress_add((int64_t)launch.models * launch.steps);
    }
    return error;
}

static int collect_results(model *models, const resident_model *plans, int count, int blocks,
                           weft_gpu_array *array) {
    const tally *tallies;
    int error =
        gpu_download_part(&tallies, array, 0, (size_t)blocks * RESIDENT_WARPS * sizeof(tally));
    for (int i = 0; i < count && !error; i++) {
        const network *net = &models[i].net;
        models[i].score = tally_total(tallies + plans[i].first_block * RESIDENT_WARPS,
                                      blocks_of(net) * RESIDENT_WARPS);
        if (plans[i].result)
            error = gpu_download_part(&models[i].weights, array, plans[i].memory + plans[i].result,
                                      net->weight_count * sizeof(float));
    }
    return error;
}

static int train(const job *work, model *models, int count) {
    int rows = smaller(SCORED_AT_ONCE, work->data.test.count), blocks = 0;
    rows = pieces(rows > work->batch ? rows : work->batch, TILE) * TILE;
    resident_model *plans = weft_gc_alloc_data(count * sizeof *plans);
    if (!plans) return WEFT_ENOMEM;
    size_t size = (size_t)gpu_card.multiprocessors * RESIDENT_WARPS * sizeof(tally), shared = 0;
    for (int i = 0; i < count; i++) {
        plans[i] = (resident_model){models[i].seed, size, (float)models[i].rate, blocks};
        size += lay_out(&plans[i], &models[i].net, rows, work->keeps_weights);
        blocks += blocks_of(&models[i].net);
        if (shared < shared_bytes_of(&plans[i])) shared = shared_bytes_of(&plans[i]);
    }
    if (shared > gpu_card.block_shared_memory) shared = gpu_card.block_shared_memory;
    resident_launch launch = {count,
                              (int)shared,
                              work->batch,
                              rows,
                              .train = layout_of(&work->data.train),
                              .test = layout_of(&work->data.test)};
    weft_gpu_array *array, *uploaded;
    int error = gpu_array_from(&uploaded, plans, count * sizeof *plans);
    if (!error) error = weft_gpu_array_new(&array, size);
    if (!error) error = weft_gpu_fill(array, &(float){0}, sizeof(float));
    if (!error) error = take_steps(work, launch, blocks, array, uploaded);
    if (!error) error = collect_results(models, plans, count, blocks, array);
    if (!error) error = weft_gpu_array_free(uploaded);
    return error ? error : weft_gpu_array_free(array);
}

const gpu_path resident_path = {{compile, upload_train, upload_test}, group_size, train};
