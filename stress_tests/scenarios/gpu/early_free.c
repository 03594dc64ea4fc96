/* Guards against an array being freed while another stream's kernel reads it (CUDA.jl#778). Slow
 * kernels of other tasks are still queued when the array is freed or collected, and new arrays of
 * the same size are at once filled with -1. */
#include "stress_tests/support/gpu.h"

enum { OWNERS = 4, MOST_READERS = 3, LENGTH = 16 };

typedef struct reader {
    weft_gpu_array *source, *copy;
    int delay;
    weft_task *task;
} reader;

static void *read_late(void *arg) {
    reader *self = arg;
    self->copy = stress_floats(LENGTH, 0);
    stress_ok(stress_add(self->copy, self->source, self->delay));
    self->source = NULL;
    return NULL;
}

/* Each kind is freed differently: 0 to Weft's cache of small blocks, 1 to the driver's pool, and 2
 * as pinned host memory. */
static weft_gpu_array *make(int kind, float value) {
    if (kind < 2) return stress_floats(kind ? 100000 : LENGTH, value);
    weft_gpu_array *array;
    stress_ok(weft_gpu_array_new_pinned(&array, LENGTH * sizeof value));
    stress_ok(weft_gpu_fill(array, &value, sizeof value));
    return array;
}

__attribute__((noinline)) static void lend_and_let_go(reader *readers, int count, int kind,
                                                      float value, uint64_t *seed) {
    weft_gpu_array *source = make(kind, value);
    if (stress_below(seed, 2)) stress_ok(weft_gpu_sync());
    for (int i = 0; i < count; i++) {
        readers[i] = (reader){source, .delay = (int)stress_below(seed, 2000)};
        stress_ok(weft_spawn(&readers[i].task, read_late, &readers[i]));
    }
    for (int i = 0; i < count; i++) stress_ok(weft_wait(readers[i].task, NULL));
    if (stress_below(seed, 4)) stress_ok(weft_gpu_array_free(source));
}

static void own(int index, uint64_t seed) {
    reader readers[MOST_READERS];
    int count = 1 + (int)stress_below(&seed, MOST_READERS), kind = (int)stress_below(&seed, 5) / 2;
    float value = (float)index + 1;
    lend_and_let_go(readers, count, kind, value, &seed);
    if (stress_below(&seed, 2)) {
        weft_gc_collect();
        stress_ok(weft_gc_wait_finalizers());
    }
    for (int i = 0; i < 3; i++) make(kind, -1);
    for (int i = 0; i < count; i++)
        stress_expect_floats(readers[i].copy, value, "what a reader saw");
}

static void run_round(uint64_t seed) { stress_side_by_side(OWNERS, own, seed); }

STRESS_SCENARIO(.name = "early-free",
                .summary = "frees arrays that other tasks' kernels have yet to read",
                .prepare = stress_need_gpu, .round = run_round)
