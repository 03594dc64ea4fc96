/* Guards against GPU handles outliving their context, as in a saved process image. Every kind of
 * handle is kept across a fork and across a restart, with work still queued on it, and each later
 * use must be refused. */
#include "stress_tests/support/gpu.h"
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 64 };

typedef struct handles {
    weft_gpu_array *array, *view, *pinned;
    const weft_gpu_kernel *kernel;
    weft_gpu_graph *graph;
} handles;

static int record(void *arg) {
    return stress_add(((handles *)arg)->array, ((handles *)arg)->pinned, 500);
}

static void make(handles *made) {
    stress_need_gpu();
    *made = (handles){stress_floats(LENGTH, 0), .kernel = stress_add_kernel};
    stress_ok(weft_gpu_array_view(&made->view, made->array, 0, sizeof(float)));
    stress_ok(weft_gpu_array_new_pinned(&made->pinned, LENGTH * sizeof(float)));
    stress_ok(weft_gpu_fill(made->pinned, &(float){1}, sizeof(float)));
    stress_ok(weft_gpu_graph_new(&made->graph, record, made));
    stress_ok(weft_gpu_graph_launch(made->graph));
}

static void expect_refusals(const handles *old, int expected, const char *words) {
    float value;
    void *place;
    weft_gpu_layout layout = {sizeof layout, WEFT_GPU_TYPE_FLOAT, 32};
    int results[] = {
        weft_gpu_download(&value, old->view, sizeof value),
        weft_gpu_fill(old->array, "", 1),
        weft_gpu_copy(old->array, old->pinned),
        weft_gpu_array_data(old->pinned, &place),
        weft_gpu_array_view(&(weft_gpu_array *){0}, old->array, 0, 0),
        weft_gpu_occupancy(old->kernel, NULL, &(unsigned){0}),
        weft_gpu_launch(old->kernel, &(weft_gpu_shape){0}, NULL, 0),
        weft_gpu_graph_launch(old->graph),
        weft_gpu_acquire(&(weft_gpu_arg){.read = old->array}, 1, &place),
        weft_gpu_export(&(struct DLManagedTensorVersioned *){0}, old->array, &layout, NULL),
        weft_gpu_array_free(old->array)};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        stress_check(results[i] == expected, "use %zu of an old handle gave %d, not %d", i,
                     results[i], expected);
    stress_check(strstr(weft_last_error(), words), "the cause was: %s", weft_last_error());
}

/* The child also drops the handles, and collecting them must not call the driver. Under a sanitizer
 * or an emulator the child exits at once, since their own state is inconsistent after a fork. */
static void live_as_child(handles *old) {
    if (STRESS_SANITIZED || EMULATED) _exit(0);
    expect_refusals(old, WEFT_ENOGPU, "forked child");
    stress_check(!weft_gpu_available(), "a forked child has a GPU");
    *(volatile handles *)old = (handles){0};
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    stress_ok(weft_shutdown());
    stress_check(!weft_gpu_available(), "a forked child has a GPU after a restart");
    _exit(0);
}

static void fork_and_wait(handles *old) {
    pid_t child = fork();
    stress_check(child >= 0, "fork: %m");
    if (child == 0) live_as_child(old);
    int status;
    while (waitpid(child, &status, 0) != child) continue;
    stress_check(status == 0, "the child ended with status %#x", status);
}

static void run_round(uint64_t seed) {
    handles old;
    make(&old);
    if (!ON_WINDOWS) fork_and_wait(&old);
    stress_expect_floats(old.array, 1, "the parent's array");

    stress_ok(weft_gpu_graph_launch(old.graph));
    stress_ok(weft_shutdown());
    stress_check(stress_stat("gpu.bytes") == 0 && stress_stat("gpu.contexts") == 0,
                 "the shutdown left something on the GPU");
    handles new;
    if (seed % 2) make(&new); /* the new handles may reuse the old addresses */
    expect_refusals(&old, WEFT_ECLOSED, "before a shutdown");
    weft_gc_collect();
    if (seed % 2) stress_expect_floats(new.array, 1, "an array made after the restart");
}

STRESS_SCENARIO(.name = "stale-gpu-state",
                .summary = "uses GPU handles from before a fork or a restart",
                .prepare = stress_need_gpu, .round = run_round)
