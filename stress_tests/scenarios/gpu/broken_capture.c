/* Guards against a graph capture being broken when another thread frees or synchronizes
 * (vllm#48053). Some tasks record graphs slowly, changing threads as they do, while other tasks
 * allocate, free, synchronize and collect. */
#include "stress_tests/support/gpu.h"
#include <stdatomic.h>

enum { RECORDERS = 3, MEDDLERS = 3, NODES = 6, REPLAYS = 3, LENGTH = 32 };

static weft_gpu_array *one; /* an array of ones, which every task reads */
static atomic_int recording;

typedef struct recorder {
    weft_gpu_array *sum;
    uint64_t seed;
} recorder;

static int record(void *arg) {
    recorder *self = arg;
    for (int node = 0; node < NODES; node++) {
        weft_gpu_array *term = stress_floats(LENGTH, 0);
        stress_ok(weft_gpu_copy(term, one));
        stress_ok(weft_sleep(stress_below(&self->seed, 1000000)));
        stress_ok(stress_add(self->sum, term, 0));
    }
    return 0;
}

static void record_and_replay(uint64_t seed) {
    recorder self = {stress_floats(LENGTH, 0), seed};
    weft_gpu_graph *graph;
    stress_ok(weft_gpu_graph_new(&graph, record, &self));
    recording--;
    for (int i = 0; i < REPLAYS; i++) stress_ok(weft_gpu_graph_launch(graph));
    stress_expect_floats(self.sum, NODES * REPLAYS, "a graph's sum");
}

static void meddle(uint64_t *seed) {
    weft_gpu_array *array = stress_floats(stress_below(seed, 2) ? LENGTH : 50000, 2);
    switch (stress_below(seed, 6)) {
    case 0: stress_ok(weft_gpu_sync()); break;
    case 1: stress_expect_floats(one, 1, "the array that graphs read"); break;
    case 2: stress_expect_floats(array, 2, "a meddler's array"); break;
    case 3: weft_gc_collect(); break; /* destroys unreachable graphs */
    case 4: stress_ok(weft_gpu_array_new_pinned(&array, 4096)); break;
    default: /* a failing allocation waits for every stream, and trims the pool */
        if (stress_below(seed, 4)) break;
        stress_check(weft_gpu_array_new(&array, 64 << 20) == WEFT_ENOMEM, "the limit did not hold");
    }
    stress_ok(weft_gpu_array_free(array));
}

static void take_part(int index, uint64_t seed) {
    if (index < RECORDERS) record_and_replay(seed);
    for (; recording > 0; weft_yield()) meddle(&seed);
}

static void prepare(void) {
    stress_need_gpu();
    stress_ok(weft_configure("gpu_memory_limit", "64M"));
    one = stress_floats(LENGTH, 1);
}

static void run_round(uint64_t seed) {
    recording = RECORDERS;
    stress_side_by_side(RECORDERS + MEDDLERS, take_part, seed);
}

STRESS_SCENARIO(.name = "broken-capture",
                .summary = "records graphs while other tasks allocate, free and wait",
                .prepare = prepare, .round = run_round)
