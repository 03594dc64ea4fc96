/* Models of one shape that are trained in lockstep, with their state in device memory. Batched
 * cuBLAS products alternate with the kernels of group.cu, and GRAPH_STEPS steps are recorded as a
 * graph and replayed. This works on every card and at every size. */
#include "tools/train/gpu_path.h"
#include "tools/train/report.h"

enum {
    GRAPH_STEPS = 4,        /* more would save launches, but take longer to record */
    STEPS_PER_WAIT = 64,    /* while a task waits, its thread queues another's work */
    GROUP_FLOATS = 1 << 26, /* the most state in a group; a larger model fills the GPU alone */
    /* `learn` saves writing and reading the gradients. With more samples in a batch, cuBLAS's
     * faster products save more. */
    MOST_FUSED_BATCH = 256,
};

typedef enum { BEGIN, FETCH, ACTIVATE, MASK, FINISH, UPDATE, LEARN, KERNEL_COUNT } kernel_name;
extern const char group_text[], learn_text[];
static const weft_gpu_kernel *kernels[KERNEL_COUNT];

static bool fuses(const job *work) { return gpu_in_halves && work->batch <= MOST_FUSED_BATCH; }

static int compile(const job *work) {
    (void)work;
    static const char *const names[] = {"begin", "fetch", "activate", "mask", "finish", "update"};
    int error = 0;
    for (int i = 0; i < LEARN && !error; i++)
        error = weft_gpu_kernel_get(&kernels[i], group_text, names[i]);
    return error;
}

static int compile_learn(const job *work) {
    return fuses(work) ? weft_gpu_kernel_get(&kernels[LEARN], learn_text, "learn") : 0;
}

/* The first product loads cuBLAS. */
static int load_cublas(const job *work) {
    (void)work;
    weft_gpu_array *array;
    int error = weft_gpu_array_new(&array, 2 * sizeof(float));
    if (!error) error = weft_gpu_fill(array, &(float){0}, sizeof(float));
    if (error) return error;
    weft_gpu_matrix in = {array, 0, 1}, out = {array, 1, 1};
    return weft_gpu_gemm(&(weft_gpu_product){sizeof(weft_gpu_product), in, in, out, .m = 1, .n = 1,
                                             .k = 1, .alpha = 1});
}

static int group_size(const model *models, int most) {
    int count = 1, limit = smaller(smaller(most, MAX_GROUP), GROUP_FLOATS / models->net.size);
    while (count < limit && network_same_shape(&models[count].net, &models->net)) count++;
    return count;
}

/* `error` is sticky: after the first failure, the functions below do nothing. */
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

/* Launches `blocks` blocks for each model of the group. */
static void launch(group *g, kernel_name name, int blocks, const weft_gpu_arg *args, size_t count) {
    weft_gpu_shape shape = {{blocks, g->count}, {BLOCK}};
    if (!g->error) g->error = weft_gpu_launch(kernels[name], &shape, args, count);
}

/* The distances are given in floats. */
static weft_gpu_matrix matrix(weft_gpu_array *array, size_t offset, size_t row_stride,
                              size_t batch_stride) {
    size_t per_float = gpu_in_halves ? 2 : 1;
    return (weft_gpu_matrix){array, per_float * offset, per_float * row_stride,
                             per_float * batch_stride};
}

/* c (m x n) = a (m x k) * b (k x n), for each model. */
static weft_gpu_product product_of(const group *g, weft_gpu_matrix c, weft_gpu_matrix a,
                                   weft_gpu_matrix b, int m, int n, int k) {
    weft_gpu_product product = {sizeof product, a, b, c, m, n, k, g->count, .alpha = 1};
    if (gpu_in_halves) product.precision = WEFT_GPU_HALF;
    return product;
}

static void multiply(group *g, weft_gpu_product product) {
    if (!g->error) g->error = weft_gpu_gemm(&product);
}

/* The matrix at this offset in each model's state. */
static weft_gpu_matrix part(const group *g, int offset, int width) {
    return matrix(g->states, offset, padded(width), g->net.size);
}

static weft_gpu_matrix transposed(weft_gpu_matrix stored) {
    stored.transposed = true;
    return stored;
}

static weft_gpu_matrix inputs_of(const group *g, int layer) {
    if (layer > 0) return part(g, g->net.values[layer], g->net.width[layer]);
    return matrix(g->batch, 0, sample_size(g->net.width[0]), 0);
}

/* cuBLAS is several times faster if a product's sizes are whole multiples of 16 bytes. So matrices
 * of halves end in columns and rows of zeros, which products include. */
static int aligned(int size) { return gpu_in_halves ? pieces(size, 8) * 8 : size; }
static int columns_of(const group *g, int layer) { return aligned(padded(g->net.width[layer])); }
static int units_of(const group *g, int layer) { return aligned(g->net.width[layer + 1]); }

static weft_gpu_matrix weights_of(const group *g, int layer) {
    return part(g, g->net.factors[layer], g->net.width[layer]);
}

static void for_each_row(group *g, kernel_name name, int layer, int rows, bool is_training) {
    weft_gpu_arg args[] = {{.write = g->states},
                           {.value = &g->net},
                           {.value = &gpu_in_halves},
                           {.value = &layer},
                           {.value = &is_training}};
    launch(g, name, rows, args, sizeof args / sizeof *args);
}

/* The forward pass. With `tallies`, it adds to them the scores of the test samples from `first` on.
 * Without, this is a training step, and it stores the last two layers' deltas instead. */
static void forward(group *g, int rows, weft_gpu_array *tallies, int first) {
    static const void *const none;
    const network *net = &g->net;
    const dataset *data = &g->work->data;
    weft_gpu_arg fetching[] = {{.write = g->batch},
                               {.value = &net->width[0]},
                               {.value = &gpu_in_halves},
                               {.read = tallies ? gpu_test_samples : gpu_train_samples},
                               {.value = tallies ? &data->test.count : &data->train.count},
                               tallies ? (weft_gpu_arg){.value = &none}
                                       : (weft_gpu_arg){.read = g->position},
                               {.value = &first}};
    if (!g->error)
        g->error = weft_gpu_launch(kernels[FETCH], &(weft_gpu_shape){{rows}, {BLOCK}}, fetching,
                                   sizeof fetching / sizeof *fetching);
    for (int layer = 0; layer < net->depth - 1; layer++) {
        int out = net->width[layer + 1];
        if (layer > 0) for_each_row(g, ACTIVATE, layer, rows, !tallies);
        multiply(g, product_of(g, part(g, net->values[layer + 1], out), inputs_of(g, layer),
                               transposed(weights_of(g, layer)), rows, units_of(g, layer),
                               columns_of(g, layer)));
    }
    weft_gpu_arg args[] = {{.write = g->states},
                           {.value = net},
                           {.value = &gpu_in_halves},
                           {.read = g->batch},
                           tallies ? (weft_gpu_arg){.write = tallies}
                                   : (weft_gpu_arg){.value = &none},
                           {.write = g->position},
                           {.value = &data->train.count}};
    launch(g, FINISH, rows, args, sizeof args / sizeof *args);
}

/* A layer's gradient, in floats. In halves its rows are twice as far apart as the weights', which
 * makes room for the extra columns. */
static void differentiate(group *g, int layer, weft_gpu_matrix deltas) {
    const network *net = &g->net;
    int spread = gpu_in_halves ? 2 : 1, rows = g->work->batch;
    weft_gpu_matrix gradient = {
        g->states, net->gradient + spread * (size_t)(net->factors[layer] - net->factors[0]),
        spread * (size_t)padded(net->width[layer]), net->size};
    weft_gpu_product product = product_of(g, gradient, transposed(deltas), inputs_of(g, layer),
                                          units_of(g, layer), columns_of(g, layer), rows);
    product.float_result = true;
    if (gpu_in_halves) product.alpha = 1 / (float)(DELTA_SCALE * rows);
    multiply(g, product);
}

static void step(group *g) {
    const network *net = &g->net;
    int rows = g->work->batch, squares = 0;
    forward(g, rows, NULL, 0);
    for (int layer = net->depth - 1; layer >= 0; layer--) {
        int in = net->width[layer], out = net->width[layer + 1];
        weft_gpu_matrix after = part(g, net->deltas[layer + 1], out);
        squares += pieces(out, LEARN_SIDE) * pieces(padded(in), LEARN_SIDE);
        if (!fuses(g->work)) differentiate(g, layer, after);
        if (layer == 0 || layer == net->depth - 1) continue;
        multiply(g, product_of(g, part(g, net->deltas[layer], in), after, weights_of(g, layer),
                               rows, aligned(in), units_of(g, layer)));
        for_each_row(g, MASK, layer, rows, true);
    }
    if (fuses(g->work)) {
        weft_gpu_arg args[] = {{.write = g->states},  {.value = net},     {.value = &g->rates},
                               {.read = g->position}, {.read = g->batch}, {.value = &rows}};
        launch(g, LEARN, squares, args, sizeof args / sizeof *args);
    } else {
        weft_gpu_arg args[] = {{.write = g->states},
                               {.value = net},
                               {.value = &g->rates},
                               {.read = g->position},
                               {.value = &gpu_in_halves}};
        launch(g, UPDATE, pieces(net->weight_count / 4, BLOCK), args, sizeof args / sizeof *args);
    }
}

/* The halves take the gradient's place. A gradient that is stored at all follows them. */
static void lay_out_halves(group *g) {
    network *net = &g->net;
    for (int layer = 0; layer < net->depth; layer++) {
        net->factors[layer] = net->gradient;
        net->gradient += units_of(g, layer) * padded(net->width[layer]);
    }
    net->size = net->gradient + (fuses(g->work) ? 0 : 2 * (net->gradient - net->factors[0]));
}

static void begin(group *g) {
    network *net = &g->net;
    if (gpu_in_halves)
        lay_out_halves(g);
    else
        memcpy(net->factors, net->weights, sizeof net->factors);
    g->states = zeros(g, (size_t)g->count * net->size * sizeof(float));
    g->batch = zeros(g, (size_t)net->rows * sample_size(net->width[0]) * sizeof(float));
    g->position = zeros(g, sizeof(position));
    weft_gpu_arg args[] = {
        {.write = g->states}, {.value = net}, {.value = &gpu_in_halves}, {.value = &g->seeds}};
    launch(g, BEGIN, pieces(net->weight_count / 4, BLOCK), args, sizeof args / sizeof *args);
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

static void collect_results(group *g, model *models) {
    const network *net = &g->net;
    int samples_count = g->work->data.test.count;
    size_t size = (size_t)g->count * net->rows * sizeof(tally);
    weft_gpu_array *array = zeros(g, size);
    for (int first = 0; first < samples_count; first += net->rows)
        forward(g, smaller(net->rows, samples_count - first), array, first);
    const tally *tallies = gpu_download_part(&g->error, array, 0, size);
    for (int i = 0; i < g->count && !g->error; i++) {
        models[i].score = tally_total(tallies + (size_t)i * net->rows, net->rows);
        if (g->work->keeps_weights)
            models[i].weights =
                gpu_download_part(&g->error, g->states, (size_t)i * net->size * sizeof(float),
                                  net->weight_count * sizeof(float));
    }
}

static int train(const job *work, model *models, int count) {
    group g = {work, models->net, count};
    for (int i = 0; i < count; i++) {
        g.rates.at[i] = (float)models[i].rate;
        g.seeds.at[i] = models[i].seed;
    }
    /* Scoring takes fewer launches if the state has room for more rows than a batch, so add that
     * room unless it doubles the state. */
    int rows = smaller(SCORED_AT_ONCE, work->data.test.count);
    network roomy = g.net;
    if (rows > work->batch && !network_lay_out(&roomy, rows) &&
        network_footprint(&roomy) / 2 < network_footprint(&g.net))
        g.net = roomy;
    begin(&g);
    take_steps(&g);
    collect_results(&g, models);
    return g.error ? g.error : weft_gpu_array_free(g.states);
}

const gpu_path group_path = {
    {compile, compile_learn, load_cublas, gpu_upload_samples}, group_size, train};
