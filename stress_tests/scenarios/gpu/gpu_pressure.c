/* Guards against device memory running out because the small handles of dead arrays never prompt a
 * collection (CuArrays.jl#491). A loop allocates ten times the device's memory and frees nothing,
 * while a live array takes half of that memory. Every second round does the same under
 * gpu_memory_limit. */
#include "stress_tests/support/gpu.h"
#include <stdio.h>

enum { SHARE = 64, ARRAYS = 10 * SHARE, LENGTH = 16 };

static size_t memory, room;

static weft_gpu_array *marked_end(size_t size, float mark) {
    weft_gpu_array *array, *end;
    stress_ok(weft_gpu_array_new(&array, size));
    stress_ok(weft_gpu_array_view(&end, array, size - LENGTH * sizeof mark, LENGTH * sizeof mark));
    stress_ok(weft_gpu_fill(end, &mark, sizeof mark));
    return end;
}

static int allocate(int64_t begin, int64_t end, void *seed) {
    for (int64_t i = begin; i < end; i++) {
        uint64_t random = *(uint64_t *)seed + (uint64_t)i;
        size_t size = room / SHARE + stress_below(&random, room / SHARE / 2);
        weft_gpu_array *marks = marked_end(size / sizeof(float) * sizeof(float), (float)i);
        stress_ok(stress_add(marks, marks, 20));
        if (i % 8 == 0) stress_expect_floats(marks, 2 * (float)i, "a new array");
        stress_check((size_t)stress_stat("gpu.bytes") <= room, "arrays hold more than %zu", room);
        stress_progress();
    }
    return 0;
}

static void prepare(void) {
    stress_need_gpu();
    weft_gpu_info info = {sizeof info};
    stress_ok(weft_gpu_describe(&info));
    memory = info.memory;
}

/* Stale pointers on stacks keep some dead arrays alive, so the loop runs only a few bodies at
 * once. */
static void run_round(uint64_t seed) {
    static bool limited;
    char limit[32] = "off";
    room = limited ? memory / 4 : memory;
    if (limited) snprintf(limit, sizeof limit, "%zu", room);
    stress_ok(weft_configure("gpu_memory_limit", limit));
    limited = !limited;

    weft_gpu_array *kept, *marks;
    stress_ok(weft_gpu_array_new(&kept, room / 2));
    stress_ok(weft_gpu_array_view(&marks, kept, 0, LENGTH * sizeof(float)));
    stress_ok(weft_gpu_fill(marks, &(float){-1}, sizeof(float)));
    stress_ok(weft_for_with(0, ARRAYS, allocate, &seed,
                            &(weft_loop_options){sizeof(weft_loop_options), .limit = 4}));
    stress_expect_floats(marks, -1, "the kept array");
    stress_ok(weft_gpu_array_free(kept));
}

STRESS_SCENARIO(.name = "gpu-pressure",
                .summary = "allocates ten times the device's memory, and frees none of it",
                .prepare = prepare, .round = run_round)
