/* Steps with arrays, kernels, graphs and products. Most arrays are left to the collector. */
#include "stress_tests/steps/steps.h"

enum { MOST = 512, BLOCK = 32, SIDE = 4 };

static const char source[] =
    "extern \"C\" __global__ void advance(unsigned *out, const unsigned *in, unsigned count) {\n"
    "    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) out[i] = 3 * in[i] + i;\n"
    "}\n";

typedef struct stage {
    weft_gpu_array *out, *in;
    unsigned count;
} stage;

static int advance(void *arg) {
    const stage *own = arg;
    const weft_gpu_kernel *kernel;
    int error = weft_gpu_kernel_get(&kernel, source, "advance");
    weft_gpu_arg args[] = {{.write = own->out}, {.read = own->in}, {.value = &own->count}};
    return error ? error : weft_gpu_launch(kernel, &(weft_gpu_shape){.block = {BLOCK}}, args, 3);
}

/* Allocates the two arrays of a stage, and fills the input with the seed. */
static bool set_up(stage *own, uint64_t seed) {
    uint32_t value = (uint32_t)seed;
    own->count = 1 + (unsigned)(seed % MOST);
    return granted(weft_gpu_array_new(&own->in, own->count * sizeof value)) &&
           granted(weft_gpu_array_new(&own->out, own->count * sizeof value)) &&
           granted(weft_gpu_fill(own->in, &value, sizeof value));
}

static void check_output(const stage *own, uint64_t seed) {
    uint32_t found[MOST];
    if (!granted(weft_gpu_download(found, own->out, own->count * sizeof *found))) return;
    for (unsigned index = 0; index < own->count; index++)
        stress_check(found[index] == 3 * (uint32_t)seed + index, "element %u is wrong", index);
}

static void *advance_elsewhere(void *arg) { return granted(advance(arg)) ? arg : NULL; }

/* Each task has a stream of its own, so the arrays must order the fill, the kernel and the copy. */
static void share_arrays(uint64_t seed) {
    stage own;
    weft_task *task;
    void *launched;
    if (!set_up(&own, seed) || !granted(weft_spawn(&task, advance_elsewhere, &own))) return;
    stress_ok(weft_wait(task, &launched));
    if (seed % 2) stress_ok(weft_gpu_array_free(own.in));
    own.in = NULL;
    steps_nest(seed);
    if (launched) check_output(&own, seed);
}

static void replay(uint64_t seed) {
    stage own;
    weft_gpu_graph *graph;
    if (!set_up(&own, seed) || !granted(weft_gpu_graph_new(&graph, advance, &own))) return;
    own.in = NULL;
    steps_nest(seed);
    if (granted(weft_gpu_graph_launch(graph)) && granted(weft_gpu_sync())) check_output(&own, seed);
}

/* Multiplies a matrix of ones by a constant matrix, in three views of one array. */
static void multiply(uint64_t seed) {
    enum { CELLS = SIDE * SIDE, SIZE = CELLS * sizeof(float) };
    float cells[3][CELLS] = {0}, number = (float)(seed % 1000);
    for (int index = 0; index < CELLS; index++) cells[0][index] = 1, cells[1][index] = number;
    weft_gpu_array *whole;
    weft_gpu_product product = {sizeof product, .m = SIDE, .n = SIDE, .k = SIDE, .alpha = 1};
    if (granted(weft_gpu_array_new(&whole, sizeof cells)) &&
        granted(weft_gpu_upload(whole, cells, sizeof cells)) &&
        granted(weft_gpu_array_view(&product.a.array, whole, 0, SIZE)) &&
        granted(weft_gpu_array_view(&product.b.array, whole, SIZE, SIZE)) &&
        granted(weft_gpu_array_view(&product.c.array, whole, 2 * SIZE, SIZE)) &&
        granted(weft_gpu_gemm(&product)) && granted(weft_gpu_download(cells, whole, sizeof cells)))
        for (int index = 0; index < CELLS; index++)
            stress_check(cells[2][index] == SIDE * number, "a product is wrong");
}

static void copy_to_host(uint64_t seed) {
    uint32_t value = (uint32_t)seed, *found;
    weft_gpu_array *pinned;
    stage own;
    if (!set_up(&own, seed) ||
        !granted(weft_gpu_array_new_pinned(&pinned, own.count * sizeof value)) ||
        !granted(weft_gpu_copy(pinned, own.in)) ||
        !granted(weft_gpu_array_data(pinned, (void **)&found)))
        return;
    for (unsigned index = 0; index < own.count; index++)
        stress_check(found[index] == value, "element %u of a copy is wrong", index);
    weft_gc_keep_alive(pinned);
}

static size_t count_query(int block_size, uint64_t *queries) {
    token_expect(token_new(*queries), *queries);
    ++*queries;
    return (size_t)block_size;
}

static void ask_occupancy(uint64_t unused) {
    (void)unused;
    uint64_t *queries = obtained(weft_gc_alloc(sizeof *queries));
    const weft_signature *signature;
    const weft_gpu_kernel *kernel;
    weft_fn code;
    unsigned block_size;
    if (queries && granted(weft_signature_parse(&signature, "u64(i32)")) &&
        granted(weft_gpu_kernel_get(&kernel, source, "advance")) &&
        granted(weft_cfunction_tie(&code, signature, (weft_fn)count_query, queries, 0)) &&
        granted(weft_gpu_occupancy(kernel, (size_t(*)(int))code, &block_size)))
        stress_check(*queries > 0 && block_size > 0, "the driver's callback missed its object");
}

step *const gpu_steps[] = {share_arrays, copy_to_host, ask_occupancy, replay, multiply, NULL};
