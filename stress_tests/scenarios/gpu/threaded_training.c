/* The program that crashed Julia (julia#36752): a parallel loop trains 100 one-weight models on one
 * data set on the GPU, and every launch turns a fresh closure into a C callback for the occupancy
 * query. With collections running, each round must give what one thread gives, to the bit. */
#include "stress_tests/support/objects.h"
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    MODELS = STRESS_SANITIZED || EMULATED ? 32 : 100,
    STEPS = 100,
    POINTS = 100,
    LARGEST_BLOCK = 128
};

static const char source[] =
    "extern \"C\" __global__ void differentiate(float *gradient, const float *model,\n"
    "                                           const float2 *points, int count) {\n"
    "    extern __shared__ float parts[];\n"
    "    float sum = 0;\n"
    "    for (int i = threadIdx.x; i < count; i += blockDim.x)\n"
    "        sum += 2 * (model[0] * points[i].x - points[i].y) * points[i].x;\n"
    "    parts[threadIdx.x] = sum;\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x) return;\n"
    "    for (int i = 1; i < blockDim.x; i++) sum += parts[i];\n"
    "    *gradient = sum / count;\n"
    "}\n"
    "extern \"C\" __global__ void adam(float *model, const float *gradient, int step) {\n"
    "    if (threadIdx.x) return;\n"
    "    float mean = model[1] = 0.9f * model[1] + 0.1f * *gradient;\n"
    "    float square = model[2] = 0.999f * model[2] + 0.001f * *gradient * *gradient;\n"
    "    model[0] -= 0.001f * mean / (1 - powf(0.9f, step)) /\n"
    "                (sqrtf(square / (1 - powf(0.999f, step))) + 1e-8f);\n"
    "}\n";

static struct point { float x, y; } points[POINTS];
static weft_gpu_array *device_points;
static const weft_gpu_kernel *differentiate, *adam;
static const weft_signature *signature;
static float expected[MODELS];
static atomic_bool training;

/* If a callback reached another launch's closure, `calls` would stay 0 in its own. */
typedef struct closure {
    size_t bytes_per_thread;
    int calls;
} closure;

static size_t shared_memory_for(int block_size, closure *self) {
    self->calls++;
    return self->bytes_per_thread * (size_t)block_size;
}

static void launch(const weft_gpu_kernel *kernel, size_t bytes_per_thread, const weft_gpu_arg *args,
                   size_t count) {
    closure *fresh = weft_gc_alloc(sizeof *fresh);
    stress_check(fresh, "no closure: %s", weft_last_error());
    fresh->bytes_per_thread = bytes_per_thread;
    weft_fn callback;
    unsigned block_size;
    stress_ok(weft_cfunction_tie(&callback, signature, (weft_fn)shared_memory_for, fresh, 0));
    stress_ok(weft_gpu_occupancy(kernel, (size_t(*)(int))callback, &block_size));
    stress_check(fresh->calls > 0 && fresh->bytes_per_thread == bytes_per_thread,
                 "the callback did not reach its closure");
    if (block_size > LARGEST_BLOCK) block_size = LARGEST_BLOCK;
    weft_gpu_shape shape = {.block = {block_size}, .shared_memory = block_size * bytes_per_thread};
    stress_ok(weft_gpu_launch(kernel, &shape, args, count));
}

static float first_weight(int64_t model) { return 2.0f * (float)model / MODELS - 1; }

static float train(int64_t index) {
    float state[3] = {first_weight(index)}; /* the weight, and Adam's two averages */
    weft_gpu_array *model, *gradient;
    stress_ok(weft_gpu_array_new(&model, sizeof state));
    stress_ok(weft_gpu_upload(model, state, sizeof state));
    for (int step = 1; step <= STEPS; step++) {
        stress_ok(weft_gpu_array_new(&gradient, sizeof(float)));
        launch(differentiate, sizeof(float) * (size_t)(1 + index),
               (weft_gpu_arg[]){{.write = gradient},
                                {.read = model},
                                {.read = device_points},
                                {.value = &(int){POINTS}}},
               4);
        launch(adam, 0, (weft_gpu_arg[]){{.write = model}, {.read = gradient}, {.value = &step}},
               3);
    }
    stress_ok(weft_gpu_download(state, model, sizeof state));
    stress_progress();
    return state[0];
}

static double train_on_cpu(int64_t index) {
    double weight = first_weight(index), mean = 0, square = 0;
    for (int step = 1; step <= STEPS; step++) {
        double gradient = 0;
        for (int i = 0; i < POINTS; i++)
            gradient += 2 * (weight * points[i].x - points[i].y) * points[i].x / POINTS;
        mean = 0.9 * mean + 0.1 * gradient;
        square = 0.999 * square + 0.001 * gradient * gradient;
        weight -=
            0.001 * mean / (1 - pow(0.9, step)) / (sqrt(square / (1 - pow(0.999, step))) + 1e-8);
    }
    return weight;
}

static void prepare(void) {
    if (!weft_gpu_available()) stress_skip("%s", weft_last_error());
    int error = weft_gpu_kernel_get(&differentiate, source, "differentiate");
    if (error == WEFT_ENOTSUP) stress_skip("%s", weft_last_error());
    stress_ok(error);
    stress_ok(weft_gpu_kernel_get(&adam, source, "adam"));
    stress_ok(weft_signature_parse(&signature, "u64(i32)"));

    uint64_t random = 0;
    for (int i = 0; i < POINTS; i++) {
        points[i].x = (float)stress_below(&random, 1 << 24) / (1 << 24);
        points[i].y = 0.5f * points[i].x + (float)stress_below(&random, 1 << 24) / (1 << 24);
    }
    stress_ok(weft_gpu_array_new(&device_points, sizeof points));
    stress_ok(weft_gpu_upload(device_points, points, sizeof points));
    for (int i = 0; i < MODELS; i++) {
        expected[i] = train(i);
        stress_check(fabs(expected[i] - train_on_cpu(i)) < 1e-4,
                     "on one thread model %d has weight %.9g, but %.9g on the CPU", i, expected[i],
                     train_on_cpu(i));
    }
}

static int train_range(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t i = begin; i < end; i++) {
        float weight = train(i);
        stress_check(weight == expected[i], "model %d has weight %.9g, but %.9g on one thread",
                     (int)i, weight, expected[i]);
    }
    return 0;
}

/* Runs on a plain thread, since a task would not be scheduled while the loop keeps every worker
 * busy. */
static void *collect(void *random) {
    do {
        weft_gc_collect();
        stress_ok(weft_sleep(stress_below(random, 10000000)));
    } while (training);
    return NULL;
}

static void run_round(uint64_t seed) {
    training = true;
    pthread_t thread = start_thread(collect, &seed);
    stress_ok(weft_for(0, MODELS, train_range, NULL));
    training = false;
    join_while_blocking(thread);
}

STRESS_SCENARIO(.name = "threaded-training",
                .summary =
                    "trains GPU models in a parallel loop, with a new cfunction at each launch",
                .prepare = prepare, .round = run_round)
