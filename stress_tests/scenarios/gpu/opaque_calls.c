/* A host's automatic differentiation should be able to treat each GPU operation as one opaque call,
 * and not trace into lazy symbol lookup. So each operation is called here as an FFI would call it:
 * by its exported name, with nothing from the header but its type, and on a thread that Weft has
 * never seen. */
#include "stress_tests/support/gpu.h"
#include "stress_tests/support/objects.h"
#include <dlfcn.h>
#include <pthread.h>

enum { SIDE = 4, LENGTH = SIDE * SIDE };

/* A static program exports nothing, so there it is enough that the function has an address. */
static void *find(const char *name, void *linked) {
    void *library = dlopen(ON_WINDOWS ? "weft.dll" : NULL, RTLD_NOW),
         *exported = dlsym(library, name);
    stress_check(exported || !dlsym(library, "weft_version"), "%s is not exported", name);
    return exported ? exported : linked;
}

#define call(name, ...) stress_ok(((__typeof__(&(name)))find(#name, (void *)(name)))(__VA_ARGS__))

static int record_doubling(void *array) {
    const weft_gpu_kernel *kernel;
    unsigned block;
    call(weft_gpu_kernel_get, &kernel, stress_add_source, "add");
    call(weft_gpu_occupancy, kernel, NULL, &block);
    weft_gpu_arg args[] = {
        {.write = array}, {.read = array}, {.value = &(int){LENGTH}}, {.value = &(int){0}}};
    call(weft_gpu_launch, kernel, &(weft_gpu_shape){.block = {block > 64 ? 64 : block}}, args, 4);
    return 0;
}

static void *compute(void *arg) {
    float first = *(float *)arg, values[LENGTH];
    weft_gpu_array *a, *b, *product, *row, *pinned;
    weft_gpu_graph *graph;
    void *data;
    for (int i = 0; i < LENGTH; i++) values[i] = 3;
    call(weft_gpu_array_new, &a, sizeof values);
    call(weft_gpu_fill, a, &first, sizeof first);
    call(weft_gpu_array_new, &b, sizeof values);
    call(weft_gpu_upload, b, values, sizeof values);
    call(weft_gpu_graph_new, &graph, record_doubling, a);
    call(weft_gpu_graph_launch, graph);
    call(weft_gpu_array_new, &product, sizeof values);
    call(weft_gpu_gemm,
         &(weft_gpu_product){
             sizeof(weft_gpu_product), {a}, {b}, {product}, SIDE, SIDE, SIDE, .alpha = 1});
    call(weft_gpu_array_free, a);
    call(weft_gpu_array_view, &row, product, 0, SIDE * sizeof(float));
    call(weft_gpu_array_new_pinned, &pinned, SIDE * sizeof(float));
    call(weft_gpu_copy, pinned, row);
    call(weft_gpu_array_data, pinned, &data);
    call(weft_gpu_download, values, product, sizeof values);
    float expected = SIDE * 2 * first * 3;
    stress_check(*(float *)data == expected && values[LENGTH - 1] == expected,
                 "the product is %g and %g, not %g", *(float *)data, values[LENGTH - 1], expected);
    call(weft_gpu_array_free, pinned);
    return NULL;
}

static void run_round(uint64_t seed) {
    pthread_t threads[3];
    float firsts[3];
    for (int i = 0; i < 3; i++) {
        firsts[i] = (float)stress_below(&seed, 1000);
        threads[i] = start_thread(compute, &firsts[i]);
    }
    for (int i = 0; i < 3; i++) join_while_blocking(threads[i]);
}

STRESS_SCENARIO(.name = "opaque-calls",
                .summary = "calls each GPU operation as a plain exported function",
                .prepare = stress_need_gpu, .round = run_round)
