/* One array holds 100 million pointers, to millions of distinct objects. Marking must find every
 * object, with extra memory that does not grow with the array. Once the array is old, a young
 * collection must find the few new objects that are stored in it. */
#include "stress_tests/support/objects.h"
#include <inttypes.h>

enum {
    IS_SMALL = STRESS_SANITIZED || EMULATED,
    LENGTH = IS_SMALL ? 1000000 : 100000000,
    SHARING = 25, /* neighbours that point at one cell */
    CELLS = LENGTH / SHARING,
    REPLACED = 1000,
    MOST_EXTRA = 24 << 20, /* a mark stack with every cell on it would be larger */
};

static weft_gc_type types[3];

static void trace_all(weft_gc_tracer *tracer, void *object, size_t size) {
    weft_gc_trace_range(tracer, object, size);
}

static void prepare(void) {
    types[0] = WEFT_GC_CONSERVATIVE;
    types[1] =
        new_type((weft_gc_type_options){.name = "array", .element = {1, 1}, .barrier = true});
    types[2] = new_type((weft_gc_type_options){.name = "traced", .trace = trace_all});
}

static int fill(int64_t begin, int64_t end, void *arg) {
    cell **array = arg;
    for (int64_t index = begin; index < end; index++) {
        cell *made = allocated(weft_gc_alloc(sizeof *made));
        made->number = ~index;
        for (int copy = 0; copy < SHARING; copy++)
            weft_gc_store(&array[index * SHARING + copy], made);
    }
    return 0;
}

static void check(cell *const *array, uint64_t *random) {
    for (int count = 0; count < REPLACED; count++) new_list(stress_random(random));
    for (uint64_t index = 0; index < CELLS; index++)
        stress_check(array[index * SHARING]->number == ~index, "cell %" PRIu64 " was lost", index);
    stress_progress();
}

static void *use_array(void *seed) {
    uint64_t random = (uintptr_t)seed;
    cell **array = weft_gc_alloc_typed(types[stress_below(&random, 3)], LENGTH * sizeof *array);
    if (!array) stress_skip("there is no room for the array: %s", weft_last_error());
    weft_gc_disable();
    stress_ok(weft_for(0, CELLS, fill, array));
    stress_ok(weft_gc_enable());
    int64_t peak = process_bytes("VmHWM:");
    weft_gc_collect();
    int64_t extra = process_bytes("VmHWM:") - peak;
    /* A small array may be marked before any helper thread wakes. */
    stress_check(IS_SMALL || stress_threads() == 1 || stress_stat("gc.markers") > 1,
                 "one thread did all the marking");
    stress_check(extra <= MOST_EXTRA || STRESS_SANITIZED, "marking took %" PRId64 " MiB",
                 extra >> 20);
    stress_check(stress_stat("gc.live_bytes") >=
                     (int64_t)(LENGTH * sizeof *array + CELLS * sizeof(cell)),
                 "not all of it counts as alive");
    for (int count = 0; count < REPLACED; count++) {
        int64_t index = (int64_t)stress_below(&random, CELLS);
        fill(index, index + 1, array);
    }
    weft_gc_collect_young();
    check(array, &random);
    return NULL;
}

/* The array is used on a thread that then ends, so that no stale pointer keeps it into the next
 * round. */
static void run(uint64_t seed) {
    pthread_join(start_thread(use_array, (void *)seed), NULL);
    weft_gc_collect();
}

STRESS_SCENARIO(.name = "huge-array", .prepare = prepare, .round = run,
                .summary = "an array of 100 million pointers is marked whole, in bounded memory")
