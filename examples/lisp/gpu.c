/* Arrays of floats on the GPU. Weft collects the arrays and orders the work on them, so there is
 * nothing here about freeing, streams or events. With no GPU, the first call fails and says why. */
#include "lisp.h"
#include <stdio.h>

enum { BLOCK = 256 };

#define KERNEL                                                                                     \
    "extern \"C\" __global__ void map(float *out, const float *xs, const float *ys, size_t n) {\n" \
    "    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;\n"                              \
    "    if (i >= n) return;\n"                                                                    \
    "    float x = xs[i], y = ys[i];\n"                                                            \
    "    out[i] = (%s);\n"                                                                         \
    "}\n"

static weft_gpu_array *expect_array(context *lisp, value given) {
    return ((handle *)expect(lisp, given, GPU_ARRAY))->inner;
}

static value has_gpu(context *lisp, value arguments) {
    (void)lisp, (void)arguments;
    return make_boolean(weft_gpu_available());
}

static value upload(context *lisp, value arguments) {
    const vector *numbers = expect(lisp, first(arguments), VECTOR);
    size_t count = numbers->count, size = count * sizeof(float);
    float *floats = allocate(lisp, WEFT_GC_DATA, size);
    for (size_t index = 0; index < count; index++)
        floats[index] = (float)expect_number(lisp, numbers->items[index]);
    weft_gc_keep_alive(numbers);
    weft_gpu_array *array;
    check(lisp, weft_gpu_array_new(&array, size));
    check(lisp, weft_gpu_upload(array, floats, size));
    return make_handle(lisp, GPU_ARRAY, array);
}

static value download(context *lisp, value arguments) {
    weft_gpu_array *array = expect_array(lisp, first(arguments));
    size_t size = weft_gpu_array_size(array);
    float *floats = allocate(lisp, WEFT_GC_DATA, size);
    check(lisp, weft_gpu_download(floats, array, size));
    vector *numbers = make_vector(lisp, size / sizeof(float));
    for (size_t index = 0; index < numbers->count; index++)
        vector_set(lisp->self, numbers, index, make_real(lisp, floats[index]));
    return numbers;
}

/* Weft compiles each text once, so the host needs no cache. */
static const weft_gpu_kernel *kernel_for(context *lisp, const string *formula) {
    size_t size = (size_t)snprintf(NULL, 0, KERNEL, formula->text) + 1;
    char *text = allocate(lisp, WEFT_GC_DATA, size);
    snprintf(text, size, KERNEL, formula->text);
    const weft_gpu_kernel *kernel;
    check(lisp, weft_gpu_kernel_get(&kernel, text, "map"));
    return kernel;
}

/* (gpu-map "2 * x + y" xs [ys]) queues the work and returns. The formula is CUDA C. */
static value map(context *lisp, value arguments) {
    weft_gpu_array *xs = expect_array(lisp, second(arguments)), *out;
    weft_gpu_array *ys = length(arguments) == 3 ? expect_array(lisp, third(arguments)) : xs;
    size_t size = weft_gpu_array_size(xs), count = size / sizeof(float);
    if (weft_gpu_array_size(ys) != size) fail(lisp, "the arrays differ in length");
    const weft_gpu_kernel *kernel = kernel_for(lisp, expect(lisp, first(arguments), STRING));
    check(lisp, weft_gpu_array_new(&out, size));
    weft_gpu_shape shape = {.grid = {(unsigned)((count + BLOCK - 1) / BLOCK)}, .block = {BLOCK}};
    weft_gpu_arg args[] = {{.write = out}, {.read = xs}, {.read = ys}, {.value = &count}};
    check(lisp, weft_gpu_launch(kernel, &shape, args, sizeof args / sizeof *args));
    return make_handle(lisp, GPU_ARRAY, out);
}

const builtin gpu_builtins[] = {
    {PRIMITIVE, "gpu?", 0, 0, has_gpu},
    {PRIMITIVE, "upload", 1, 1, upload},
    {PRIMITIVE, "download", 1, 1, download},
    {PRIMITIVE, "gpu-map", 2, 3, map},
    {0},
};
