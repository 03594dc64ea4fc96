/* The inference workloads: a 2-8-8-1 network on inputs that are already on the device, with a wait
 * after each call. Each layer is one launch of a generic dense kernel. `infer` replays the launches
 * as a graph, and `infer-launches` makes them one by one. */
#include "workload.h"

enum { ROWS = 4096, LAYERS = 3, BLOCK = 128 };
static const int widths[LAYERS + 1] = {2, 8, 8, 1};

/* The weights have a row for each input, and then one of biases. */
static const char source[] =
    "extern \"C\" __global__ void dense(float *out, const float *in, const float *weights,\n"
    "                                   int rows, int inputs, int outputs, int rectifies) {\n"
    "    int at = blockIdx.x * blockDim.x + threadIdx.x, row = at / outputs, unit = at % outputs;\n"
    "    if (row >= rows) return;\n"
    "    float sum = weights[inputs * outputs + unit];\n"
    "    for (int i = 0; i < inputs; i++) sum += in[row * inputs + i] * weights[i * outputs + "
    "unit];\n"
    "    out[at] = rectifies ? fmaxf(sum, 0) : sum;\n"
    "}\n";

static const weft_gpu_kernel *dense;
static weft_gpu_array *values[LAYERS + 1], *weights[LAYERS];
static weft_gpu_graph *graph;

/* An array of small integers, so that the result is exact in any order of summation. */
static weft_gpu_array *pattern(int count) {
    weft_gpu_array *array;
    size_t size = (size_t)count * sizeof(float);
    float *numbers = weft_gc_alloc_data(size);
    for (int i = 0; i < count; i++) numbers[i] = (float)(i * i % 7 - 1);
    require(weft_gpu_array_new(&array, size));
    require(weft_gpu_upload(array, numbers, size));
    return array;
}

static int forward(void *unused) {
    (void)unused;
    for (int i = 0; i < LAYERS; i++) {
        weft_gpu_arg args[] = {
            {.write = values[i + 1]},         {.read = values[i]},   {.read = weights[i]},
            {.value = &(int){ROWS}},          {.value = &widths[i]}, {.value = &widths[i + 1]},
            {.value = &(int){i < LAYERS - 1}}};
        weft_gpu_shape shape = {{(ROWS * widths[i + 1] + BLOCK - 1) / BLOCK}, {BLOCK}};
        require(weft_gpu_launch(dense, &shape, args, sizeof args / sizeof *args));
    }
    return 0;
}

static long run(long calls, bool replays) {
    static float outputs[ROWS];
    for (long call = 0; call < calls; call++) {
        require(replays ? weft_gpu_graph_launch(graph) : forward(NULL));
        require(weft_gpu_sync());
    }
    require(weft_gpu_download(outputs, values[LAYERS], sizeof outputs));
    long sum = 0;
    for (int i = 0; i < ROWS; i++) sum += (long)outputs[i];
    return sum;
}

static long infer(long calls) { return run(calls, true); }
static long infer_launches(long calls) { return run(calls, false); }

static void set_up(void) {
    require(weft_gpu_kernel_get(&dense, source, "dense"));
    for (int i = 0; i <= LAYERS; i++) values[i] = pattern(ROWS * widths[i]);
    for (int i = 0; i < LAYERS; i++) weights[i] = pattern((widths[i] + 1) * widths[i + 1]);
    require(weft_gpu_graph_new(&graph, forward, NULL));
    infer(1);
}

const workload gpu_workloads[] = {
    {"infer", infer, set_up}, {"infer-launches", infer_launches, set_up}, {0}};
