/* Guards against allocation in steady-state inference, where another stack made 267 allocations in
 * each call. A 2-8-8-1 network on 4,096 inputs runs as launches and products, and as a graph of
 * them. It must allocate nothing from Weft's malloc arena, from the collected heap or on the
 * device. */
#include "stress_tests/support/gpu.h"
#include <stdio.h>

enum { ROWS = 4096, LAYERS = 3, CALLS = 20 };
static const int widths[LAYERS + 1] = {2, 8, 8, 1};

static const char source[] =
    "extern \"C\" __global__ void rectify(float *x, int count) {\n"
    "    for (int i = threadIdx.x; i < count; i += blockDim.x) x[i] = fmaxf(x[i] + 1, 0);\n"
    "}\n";

static const weft_gpu_kernel *rectify;
static weft_gpu_array *values[LAYERS + 1], *weights[LAYERS];
static weft_gpu_graph *graph;

int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
    __attribute__((weak));

/* Counts the allocations from Weft's arena, which is jemalloc's newest and has no thread cache. */
static uint64_t count_records(void) {
    if (!stress_stat("memory.jemalloc")) return 0;
    unsigned arenas;
    uint64_t epoch = 1, total = 0, count;
    stress_ok(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch));
    stress_ok(mallctl("arenas.narenas", &arenas, &(size_t){sizeof arenas}, NULL, 0));
    for (int large = 0; large < 2; large++, total += count) {
        char name[64];
        snprintf(name, sizeof name, "stats.arenas.%u.%s.nmalloc", arenas - 1,
                 large ? "large" : "small");
        stress_ok(mallctl(name, &count, &(size_t){sizeof count}, NULL, 0));
    }
    return total;
}

static int forward(void *unused) {
    int error = 0;
    for (int i = 0; i < LAYERS && !error; i++) {
        int count = ROWS * widths[i + 1];
        error = weft_gpu_gemm(&(weft_gpu_product){sizeof(weft_gpu_product),
                                                  {values[i]},
                                                  {weights[i]},
                                                  {values[i + 1]},
                                                  ROWS,
                                                  widths[i + 1],
                                                  widths[i],
                                                  .alpha = 1});
        if (!error)
            error =
                weft_gpu_launch(rectify, &(weft_gpu_shape){.block = {64}},
                                (weft_gpu_arg[]){{.write = values[i + 1]}, {.value = &count}}, 2);
    }
    (void)unused;
    return error;
}

/* With every weight a half, each layer's outputs are all alike. */
static void infer(float input, bool replays) {
    static float outputs[ROWS];
    stress_ok(weft_gpu_fill(values[0], &input, sizeof input));
    stress_ok(replays ? weft_gpu_graph_launch(graph) : forward(NULL));
    stress_ok(weft_gpu_download(outputs, values[LAYERS], sizeof outputs));
    float expected = 4 * (4 * (input + 1) + 1) + 1;
    for (int i = 0; i < ROWS; i++)
        stress_check(outputs[i] == expected, "output %d is %g, not %g", i, outputs[i], expected);
}

/* Waits long enough for the task to sleep, and to wake once before the GPU has finished. */
static void wait_long(void) {
    stress_ok(stress_add(values[LAYERS], values[LAYERS], 50000));
    stress_ok(weft_gpu_sync());
}

static void prepare(void) {
    stress_need_gpu();
    stress_ok(weft_configure("trace", "off")); /* timing the work allocates */
    stress_ok(weft_gpu_kernel_get(&rectify, source, "rectify"));
    uint64_t records = count_records();
    for (int i = 0; i <= LAYERS; i++) values[i] = stress_floats((size_t)ROWS * widths[i], 0);
    for (int i = 0; i < LAYERS; i++)
        weights[i] = stress_floats((size_t)widths[i] * widths[i + 1], 0.5f);
    stress_check(!records || count_records() > records, "making arrays counted no records");
    int error = weft_gpu_graph_new(&graph, forward, NULL);
    if (error == WEFT_ENOTSUP) stress_skip("%s", weft_last_error());
    stress_ok(error);
    infer(0, true);
    infer(0, false);
    stress_ok(weft_init());

    stress_ok(weft_configure("gc_every", "1")); /* so that gc.collections counts allocations */
    stress_ok(weft_configure("gc_idle_ms", "off"));
    int64_t collections = stress_stat("gc.collections");
    for (int i = 0; i < 3; i++) weft_gc_keep_alive(weft_gc_alloc(8));
    stress_check(stress_stat("gc.collections") > collections, "making objects counted none");
}

static void run_round(uint64_t seed) {
    uint64_t records = count_records();
    int64_t objects = stress_stat("gc.collections"), blocks = stress_stat("gpu.allocations");
    for (int call = 0; call < CALLS; call++)
        infer((float)stress_below(&seed, 100), stress_below(&seed, 2));
    if (stress_below(&seed, 4) == 0) wait_long();
    records = count_records() - records;
    objects = stress_stat("gc.collections") - objects;
    blocks = stress_stat("gpu.allocations") - blocks;
    stress_check(!records && !objects && !blocks,
                 "%d calls made %d records, %d objects and %d blocks on the device", CALLS,
                 (int)records, (int)objects, (int)blocks);
}

STRESS_SCENARIO(.name = "allocating-inference",
                .summary = "runs a small network again and again, with no allocation",
                .prepare = prepare, .round = run_round)
