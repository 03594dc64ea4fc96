/* Guards against a process aborting because the driver lacks one function. The stand-in driver
 * withholds a function, and only the feature that needs that function may fail. */
#include "stress_tests/support/gpu.h"
#include <stdlib.h>
#include <string.h>

typedef enum feature { NOTHING, EVERYTHING, OCCUPANCY, GRAPHS, COPIES, ADOPTION } feature;

static const struct {
    const char *name;
    feature lost;
} symbols[] = {{"cuFuncGetParamInfo", NOTHING},
               {"cuCtxCreate", NOTHING},
               {"cuLaunchKernel", EVERYTHING},
               {"cuStreamWriteValue64", EVERYTHING},
               {"cuOccupancyMaxPotentialBlockSize", OCCUPANCY},
               {"cuStreamBeginCapture", GRAPHS},
               {"cuGraphExecDestroy", GRAPHS},
               {"cuMemcpyPeerAsync", COPIES},
               {"cuStreamGetCtx", ADOPTION}};

static const char *missing;
static feature lost;

static void choose(uint64_t seed) {
    size_t index = seed % (sizeof symbols / sizeof *symbols);
    missing = symbols[index].name;
    lost = symbols[index].lost;
}

static bool worked(feature tried, int error) {
    int expected = tried != lost ? 0 : lost == EVERYTHING ? WEFT_ENOGPU : WEFT_ENOTSUP;
    stress_check(error == expected && (!error || strstr(weft_last_error(), missing)),
                 "without %s, feature %d gave %d: %s", missing, tried, error, weft_last_error());
    return !error;
}

static int record(void *array) { return stress_add(array, array, 0); }

static void try_all(int index, uint64_t seed) {
    (void)index, (void)seed;
    weft_gpu_array *array = stress_floats(8, 1);
    weft_gpu_graph *graph;
    worked(OCCUPANCY, weft_gpu_occupancy(stress_add_kernel, NULL, &(unsigned){0}));
    if (!worked(COPIES, weft_gpu_copy(array, stress_floats(8, 2)))) stress_ok(record(array));
    worked(ADOPTION, weft_gpu_stream_adopt(NULL));
    stress_ok(worked(GRAPHS, weft_gpu_graph_new(&graph, record, array))
                  ? weft_gpu_graph_launch(graph)
                  : record(array));
    stress_expect_floats(array, 4, "the result");
}

static void run_apart(uint64_t seed) {
    choose(seed);
    stress_ok(weft_configure("gpu_contexts", "primary"));
    if (worked(EVERYTHING, weft_gpu_kernel_get(&stress_add_kernel, stress_add_source, "add")))
        stress_side_by_side(4, try_all, seed);
    stress_ok(weft_shutdown());
}

static void prepare(void) {
    stress_need_file(STAND_IN_DIR "/libcuda.so.1");
    setenv("LD_LIBRARY_PATH", STAND_IN_DIR, true);
    unsetenv("CUDA_PATH");
    unsetenv("CUDA_VISIBLE_DEVICES");
}

static void run_round(uint64_t seed) {
    choose(seed);
    setenv("STAND_IN_MISSING", missing, true);
    stress_ending ending = stress_apart(seed);
    stress_check(ending.status == 0, "without %s it ended with status %#x: %s", missing,
                 ending.status, ending.errors);
}

STRESS_SCENARIO(.name = "missing-symbol", .summary = "runs on a driver that lacks a function",
                .prepare = prepare, .round = run_round, .apart = run_apart)
