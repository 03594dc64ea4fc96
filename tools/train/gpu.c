/* Training on the GPU. A model that fits in one block's shared memory is trained by a single launch
 * (block.cu). Larger models of one shape are trained as a group: batched cuBLAS products alternate
 * with the kernels of group.cu, and GRAPH_STEPS steps are recorded as a graph and replayed.
 *
 * All device memory is in collected arrays, and each task has a stream of its own, so nothing here
 * needs a lock, an event or a clean-up path. */
#include "tools/train/gpu.h"
#include "tools/train/report.h"
#include <string.h>

enum {
    GRAPH_STEPS = 4,        /* more would save launches, but take longer to record */
    STEPS_PER_WAIT = 64,    /* while a task waits, its thread queues another's work */
    SCORED_AT_ONCE = 1024,  /* test samples */
    GROUP_FLOATS = 1 << 26, /* the most state in a group; a larger model fills the GPU alone */
};

typedef enum { TRAIN_IN_BLOCK, BEGIN, ACTIVATE, MASK, FINISH, UPDATE, KERNEL_COUNT } kernel_name;
extern const char block_text[], group_text[];

/* Set before any model is trained. Static data is a root. */
static const weft_gpu_kernel *kernels[KERNEL_COUNT];
static weft_gpu_array *train_samples, *test_samples;

static int upload(weft_gpu_array **array, const samples *set) {
    size_t size = (size_t)set->count * sample_size(set->inputs) * sizeof(float);
    int error = weft_gpu_array_new(array, size);
    return error ? error : weft_gpu_upload(*array, set->rows, size);
}

static int compile_group_kernels(void) {
    static const char *const names[] = {[BEGIN] = "begin", "activate", "mask", "finish", "update"};
    int error = 0;
    for (int i = BEGIN; i < KERNEL_COUNT && !error; i++)
        error = weft_gpu_kernel_get(&kernels[i], group_text, names[i]);
    return error;
}

/* The first product loads cuBLAS. */
static int load_cublas(void) {
    weft_gpu_array *array;
    int error = weft_gpu_array_new(&array, 2 * sizeof(float));
    if (!error) error = weft_gpu_fill(array, &(float){0}, sizeof(float));
    if (error) return error;
    weft_gpu_matrix in = {array, 0, 1}, out = {array, 1, 1};
    return weft_gpu_gemm(
        &(weft_gpu_product){sizeof(weft_gpu_product), in, in, out, 1, 1, 1, 1, 1, .tf32 = true});
}

static bool fits_in_block(const network *net) { return network_footprint(net) <= BLOCK_FLOATS; }

enum { COMPILE_BLOCK, COMPILE_GROUP, LOAD_CUBLAS, UPLOAD_TRAIN, UPLOAD_TEST, SETUP_STEP_COUNT };

static int run_setup_steps(int64_t begin, int64_t end, void *arg) {
    const job *work = arg;
    int in_block = 0, error = 0;
    for (int i = 0; i < work->model_count; i++) in_block += fits_in_block(&work->models[i].net);
    bool grouped = in_block < work->model_count;
    for (int64_t item = begin; item < end && !error; item++) {
        if (item == COMPILE_BLOCK && in_block)
            error = weft_gpu_kernel_get(&kernels[TRAIN_IN_BLOCK], block_text, "train_in_block");
        if (item == COMPILE_GROUP && grouped) error = compile_group_kernels();
        if (item == LOAD_CUBLAS && grouped) error = load_cublas();
        if (item == UPLOAD_TRAIN) error = upload(&train_samples, &work->data.train);
        if (item == UPLOAD_TEST) error = upload(&test_samples, &work->data.test);
    }
    return error;
}

int gpu_prepare(const job *work) {
    return weft_for(0, SETUP_STEP_COUNT, run_setup_steps, (void *)work);
}

int gpu_group_limit(const network *net) {
    if (fits_in_block(net) || net->size > GROUP_FLOATS) return 1;
    return smaller(MAX_GROUP, GROUP_FLOATS / net->size);
}

static tally total(const tally *parts, int count) {
    tally sum = {0};
    for (int i = 0; i < count; i++) tally_add(&sum, parts[i]);
    return sum;
}

static int train_in_block(const job *work, model *trained) {
    size_t size = BLOCK * sizeof(tally) + trained->net.weight_count * sizeof(float);
    tally *results = weft_gc_alloc_data(size);
    weft_gpu_array *array;
    int error = results ? weft_gpu_array_new(&array, size) : WEFT_ENOMEM;
    if (error) return error;
    float rate = (float)trained->rate;
    weft_gpu_arg args[] = {{.write = array},          {.value = &trained->net},
                           {.read = train_samples},   {.value = &work->data.train.count},
                           {.read = test_samples},    {.value = &work->data.test.count},
                           {.value = &trained->seed}, {.value = &rate},
                           {.value = &work->steps}};
    error = weft_gpu_launch(kernels[TRAIN_IN_BLOCK], &(weft_gpu_shape){.block = {BLOCK}}, args,
                            sizeof args / sizeof *args);
    if (!error) error = weft_gpu_download(results, array, size);
    if (!error) error = weft_gpu_array_free(array);
    if (error) return error;
    trained->score = total(results, BLOCK);
    trained->weights = (float *)(results + BLOCK);
    progress_add(work->steps);
    return 0;
}

/* Models of one shape that are trained in lockstep. `error` is sticky: after the first failure, the
 * functions below do nothing. */
typedef struct group {
    const job *work;
    network net;
    int count;
    group_rates rates;
    group_seeds seeds;
    weft_gpu_array *states, *batch, *position;
    int error;
} group;

static weft_gpu_array *zeros(group *g, size_t size) {
    weft_gpu_array *array = NULL;
    if (!g->error) g->error = weft_gpu_array_new(&array, size);
    if (!g->error) g->error = weft_gpu_fill(array, &(float){0}, sizeof(float));
    return array;
}

static int blocks_for(int threads) { return (threads + BLOCK - 1) / BLOCK; }

/* Launches `blocks` blocks for each model of the group. */
static void launch(group *g, kernel_name name, int blocks, const weft_gpu_arg *args, size_t count) {
    weft_gpu_shape shape = {{blocks, g->count}, {BLOCK}};
    if (!g->error) g->error = weft_gpu_launch(kernels[name], &shape, args, count);
}

/* c (m x n) = a (m x k) * b (k x n), for each model. */
static void multiply(group *g, weft_gpu_matrix c, weft_gpu_matrix a, weft_gpu_matrix b, int m,
                     int n, int k) {
    weft_gpu_product product = {sizeof product, a, b, c, m, n, k, g->count, 1, 0, .tf32 = true};
    if (!g->error) g->error = weft_gpu_gemm(&product);
}

/* The matrix at this offset in each model's state. */
static weft_gpu_matrix part(const group *g, int offset, int width) {
    return (weft_gpu_matrix){g->states, offset, padded(width), g->net.size};
}

static weft_gpu_matrix transposed(weft_gpu_matrix matrix) {
    matrix.transposed = true;
    return matrix;
}

/* A layer's input matrix. For layer 0 that is the samples of `source`, starting at sample
 * `first`. */
static weft_gpu_matrix inputs_of(const group *g, int layer, weft_gpu_array *source, int first) {
    if (layer > 0) return part(g, g->net.values[layer], g->net.width[layer]);
    size_t size = sample_size(g->net.width[0]);
    return (weft_gpu_matrix){source, first * size, size};
}

static void for_each_value(group *g, kernel_name name, int layer, int rows) {
    int quads = rows * padded(g->net.width[layer]) / 4;
    weft_gpu_arg args[] = {
        {.write = g->states}, {.value = &g->net}, {.value = &layer}, {.value = &quads}};
    launch(g, name, blocks_for(quads), args, sizeof args / sizeof *args);
}

/* The forward pass. It adds the samples' scores to `tallies`. If `tallies` is NULL, this is a
 * training step, and it stores the last two layers' deltas instead. */
static void forward(group *g, weft_gpu_array *source, int first, int rows,
                    weft_gpu_array *tallies) {
    const network *net = &g->net;
    for (int layer = 0; layer < net->depth - 1; layer++) {
        int in = net->width[layer], out = net->width[layer + 1];
        if (layer > 0) for_each_value(g, ACTIVATE, layer, rows);
        multiply(g, part(g, net->values[layer + 1], out), inputs_of(g, layer, source, first),
                 transposed(part(g, net->weights[layer], in)), rows, out, padded(in));
    }
    static const void *const none;
    weft_gpu_arg args[] = {
        {.write = g->states},   {.value = net},
        {.read = source},       {.value = &first},
        {.value = &rows},       {.write = tallies, .value = tallies ? NULL : &none},
        {.write = g->position}, {.value = &g->work->data.train.count}};
    launch(g, FINISH, (rows + FINISH_ROWS - 1) / FINISH_ROWS, args, sizeof args / sizeof *args);
}

static void step(group *g) {
    const network *net = &g->net;
    int rows = g->work->batch;
    forward(g, g->batch, 0, rows, NULL);
    for (int layer = net->depth - 1; layer >= 0; layer--) {
        int in = net->width[layer], out = net->width[layer + 1];
        weft_gpu_matrix after = part(g, net->deltas[layer + 1], out);
        multiply(g, part(g, net->gradient + net->weights[layer], in), transposed(after),
                 inputs_of(g, layer, g->batch, 0), out, padded(in), rows);
        if (layer == 0 || layer == net->depth - 1) continue;
        multiply(g, part(g, net->deltas[layer], in), after, part(g, net->weights[layer], in), rows,
                 in, out);
        for_each_value(g, MASK, layer, rows);
    }
    weft_gpu_arg args[] = {{.write = g->states},    {.value = net},
                           {.value = &g->rates},    {.read = g->position},
                           {.write = g->batch},     {.value = &rows},
                           {.read = train_samples}, {.value = &g->work->data.train.count}};
    launch(g, UPDATE, blocks_for(net->weight_count / 4), args, sizeof args / sizeof *args);
}

static void begin(group *g) {
    const network *net = &g->net;
    g->states = zeros(g, (size_t)g->count * net->size * sizeof(float));
    g->batch = zeros(g, (size_t)g->work->batch * sample_size(net->width[0]) * sizeof(float));
    g->position = zeros(g, sizeof(position));
    weft_gpu_arg args[] = {{.write = g->states},
                           {.value = net},
                           {.value = &g->seeds},
                           {.write = g->batch},
                           {.value = &g->work->batch},
                           {.read = train_samples},
                           {.value = &g->work->data.train.count}};
    launch(g, BEGIN, blocks_for(net->weight_count / 4), args, sizeof args / sizeof *args);
}

static int record_steps(void *arg) {
    group *g = arg;
    for (int i = 0; i < GRAPH_STEPS; i++) step(g);
    return g->error;
}

static void take_steps(group *g) {
    int left = g->work->steps;
    for (; left % GRAPH_STEPS; left--) step(g);
    progress_add((int64_t)g->count * (g->work->steps - left));
    weft_gpu_graph *graph = NULL;
    if (left && !g->error) g->error = weft_gpu_graph_new(&graph, record_steps, g);
    while (left && !g->error) {
        int steps = smaller(left, STEPS_PER_WAIT);
        for (int i = 0; i < steps && !g->error; i += GRAPH_STEPS)
            g->error = weft_gpu_graph_launch(graph);
        if (!g->error) g->error = weft_gpu_sync();
        progress_add((int64_t)g->count * steps);
        left -= steps;
    }
}

/* Returns a collected copy of part of an array. */
static void *download(group *g, weft_gpu_array *array, size_t offset, size_t size) {
    if (g->error) return NULL;
    void *copy = weft_gc_alloc_data(size);
    g->error = copy ? weft_gpu_array_view(&array, array, offset, size) : WEFT_ENOMEM;
    if (!g->error) g->error = weft_gpu_download(copy, array, size);
    return copy;
}

static void collect_results(group *g, model *models) {
    const network *net = &g->net;
    int samples_count = g->work->data.test.count;
    size_t size = (size_t)g->count * net->rows * sizeof(tally);
    weft_gpu_array *array = zeros(g, size);
    for (int first = 0; first < samples_count; first += net->rows)
        forward(g, test_samples, first, smaller(net->rows, samples_count - first), array);
    const tally *tallies = download(g, array, 0, size);
    for (int i = 0; i < g->count && !g->error; i++) {
        models[i].score = total(tallies + (size_t)i * net->rows, net->rows);
        if (g->work->keeps_weights)
            models[i].weights = download(g, g->states, (size_t)i * net->size * sizeof(float),
                                         net->weight_count * sizeof(float));
    }
}

int gpu_train(const job *work, model *models, int count) {
    if (fits_in_block(&models->net)) return train_in_block(work, models);
    group g = {work, models->net, count};
    for (int i = 0; i < count; i++) {
        g.rates.at[i] = (float)models[i].rate;
        g.seeds.at[i] = models[i].seed;
    }
    /* Scoring takes fewer launches if the state has room for more rows than a batch, so add that
     * room unless it doubles the state. */
    int rows = smaller(SCORED_AT_ONCE, work->data.test.count);
    network roomy = g.net;
    if (rows > work->batch && !network_lay_out(&roomy, rows) && roomy.size / 2 < g.net.size)
        g.net = roomy;
    begin(&g);
    take_steps(&g);
    collect_results(&g, models);
    return g.error ? g.error : weft_gpu_array_free(g.states);
}
