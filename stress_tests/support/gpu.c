/* Arrays, a kernel and tasks for the scenarios of the GPU. */
#include "stress_tests/support/gpu.h"

const char stress_add_source[] =
    "extern \"C\" __global__ void add(float *to, const float *from, int count, int delay) {\n"
    "    long long end = clock64() + 1000ll * delay;\n"
    "    while (threadIdx.x == 0 && clock64() < end) __nanosleep(20000);\n"
    "    __syncthreads();\n"
    "    for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] += from[i];\n"
    "}\n";
const weft_gpu_kernel *stress_add_kernel;

void stress_need_gpu(void) {
    int error = weft_gpu_kernel_get(&stress_add_kernel, stress_add_source, "add");
    if (error == WEFT_ENOGPU || error == WEFT_ENOTSUP) stress_skip("%s", weft_last_error());
    stress_ok(error);
}

weft_gpu_array *stress_floats(size_t count, float value) {
    weft_gpu_array *array;
    stress_ok(weft_gpu_array_new(&array, count * sizeof value));
    stress_ok(weft_gpu_fill(array, &value, sizeof value));
    return array;
}

void stress_expect_floats(weft_gpu_array *array, float expected, const char *what) {
    size_t size = weft_gpu_array_size(array);
    float *values = weft_gc_alloc_data(size);
    stress_ok(weft_gpu_download(values, array, size));
    for (size_t i = 0; i < size / sizeof *values; i++)
        stress_check(values[i] == expected, "element %zu of %s is %g, not %g", i, what, values[i],
                     expected);
}

int stress_add(weft_gpu_array *to, weft_gpu_array *from, int microseconds) {
    int count = (int)(weft_gpu_array_size(to) / sizeof(float));
    weft_gpu_arg args[] = {
        {.write = to}, {.read = from}, {.value = &count}, {.value = &microseconds}};
    return weft_gpu_launch(stress_add_kernel, &(weft_gpu_shape){.block = {32}}, args, 4);
}

typedef struct member {
    void (*body)(int index, uint64_t seed);
    int index;
    uint64_t seed;
    weft_task *task;
} member;

static void *run_member(void *arg) {
    const member *self = arg;
    self->body(self->index, self->seed);
    return NULL;
}

void stress_side_by_side(int count, void (*body)(int index, uint64_t seed), uint64_t seed) {
    member *members = weft_gc_alloc((size_t)count * sizeof *members);
    for (int i = 0; i < count; i++) {
        members[i] = (member){body, i, stress_random(&seed)};
        stress_ok(weft_spawn(&members[i].task, run_member, &members[i]));
    }
    for (int i = 0; i < count; i++) stress_ok(weft_wait(members[i].task, NULL));
}
