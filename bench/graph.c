/* graph: the marker's hard case. peers/graph.h describes it, and does the work. */
#include "peers/graph.h"
#include "collector.h"

static weft_gc_type vertex_type;
static graph whole;

static vertex *new_typed(void *self, size_t bytes) {
    return required(weft_gc_new(self, vertex_type, bytes));
}

static vertex *new_conservative(void *unused, size_t bytes) {
    (void)unused;
    return required(weft_gc_alloc(bytes));
}

static void store_plainly(void *slot, const void *value) { memcpy(slot, &value, sizeof value); }

static int run_job(int64_t chunk, int64_t end, void *round) {
    (void)end;
    if (typed)
        rewire(whole, *(long *)round, chunk, new_typed, weft_gc_store, weft_self());
    else
        rewire(whole, *(long *)round, chunk, new_conservative, store_plainly, NULL);
    return 0;
}

static long run_graph(long power) {
    if (power < 7 || power > 30)
        errx(2, "the size is %ld, but this workload takes an exponent from 7 to 30", power);
    weft_gc_type_options options = {sizeof options, "vertex", .head = {2, 0}, .element = {1, 0x1},
                                    .barrier = true};
    require(weft_gc_type_new(&vertex_type, &options));
    whole = (graph){new_table(1L << power), 1UL << power};
    for (long round = 0; round < ALL_ROUNDS; round++) {
        if (round == WARM_UP_ROUNDS) {
            forget_pauses();
            start_clock();
        }
        run_jobs(CHUNKS, run_job, &round);
    }
    stop_clock();
    return sum_labels(whole);
}

const workload graph_workloads[] = {
    {"graph", run_graph, use_types},
    {"graph-conservative", run_graph, use_no_types},
    {0},
};
