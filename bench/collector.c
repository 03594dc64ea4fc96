/* The collector's workloads. Each also writes its pause times to standard error. */
#include "workload.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNKS = 16, TABLE_SLOTS = 1 << 20, MOST_PAUSES = 1 << 16 };

typedef struct node {
    struct node *left, *right;
} node;

static weft_gc_type node_type, table_type;
static long size;
static atomic_long total;
static node **table;

/* ---- Pauses ---- */

static uint64_t pauses[MOST_PAUSES], stops[MOST_PAUSES];
static size_t pause_count;

static void note_pause(const weft_gc_event *event, void *unused) {
    (void)unused;
    if (pause_count == MOST_PAUSES) return;
    pauses[pause_count] = event->pause_ns;
    stops[pause_count++] = event->stop_ns;
}

static int by_length(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

static void report_times(const char *what, uint64_t *times) {
    qsort(times, pause_count, sizeof *times, by_length);
    size_t median = pause_count / 2, high = pause_count * 99 / 100;
    fprintf(stderr, " %s %.3f %.3f %.3f", what, (double)times[median] / 1e6,
            (double)times[high] / 1e6, (double)times[pause_count - 1] / 1e6);
}

static void report_pauses(void) {
    if (pause_count == 0) return;
    fprintf(stderr, "  %zu collections; median, 99th percentile and longest ms:", pause_count);
    report_times("pause", pauses);
    report_times("stop", stops);
    fputc('\n', stderr);
}

static void prepare(void) {
    static const weft_gc_hooks hooks = {sizeof hooks, .after = note_pause};
    weft_gc_type_options options = {sizeof options, "node", .head = {2, 0x3}, .barrier = true};
    require(weft_gc_type_new(&node_type, &options));
    options = (weft_gc_type_options){sizeof options, "table", .element = {1, 0x1}, .barrier = true};
    require(weft_gc_type_new(&table_type, &options));
    require(weft_gc_add_hooks(&hooks));
    atexit(report_pauses);
}

/* ---- Trees ---- */

static void *required(void *object) {
    if (!object) errx(1, "%s", weft_last_error());
    return object;
}

/* Children first, as Go and Julia build them, so the stores need no barrier. */
static node *build_typed(weft_task *self, int depth) {
    if (depth == 0) return required(weft_gc_new(self, node_type, sizeof(node)));
    node *left = build_typed(self, depth - 1), *right = build_typed(self, depth - 1);
    node *made = required(weft_gc_new(self, node_type, sizeof *made));
    *made = (node){left, right};
    return made;
}

/* The parent first, as the Boehm collector's peer builds them. */
static node *build_conservative(int depth) {
    node *made = required(weft_gc_alloc(sizeof *made));
    if (depth > 0) {
        made->left = build_conservative(depth - 1);
        made->right = build_conservative(depth - 1);
    }
    return made;
}

static bool typed;

static node *build(weft_task *self, int depth) {
    return typed ? build_typed(self, depth) : build_conservative(depth);
}

static long count(const node *tree) {
    return tree->left ? 1 + count(tree->left) + count(tree->right) : 1;
}

/* The greedy schedule matches the peers, whose threads take jobs from one shared counter. */
static void run_jobs(long jobs, int (*body)(int64_t begin, int64_t end, void *arg)) {
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    require(weft_for_with(0, jobs, body, NULL, &options));
}

static int grow_trees(int64_t job, int64_t end, void *unused) {
    (void)end, (void)unused;
    weft_task *self = weft_self();
    long depth = 4 + 4 * (job / CHUNKS), sum = 0;
    for (long i = 0; i < (1L << (size - depth + 4)) / CHUNKS; i++)
        sum += count(build(self, (int)depth));
    total += sum;
    return 0;
}

static long run_conservative_trees(long depth) {
    if (depth > 30) errx(2, "the size is %ld, but this workload takes a depth up to 30", depth);
    size = depth;
    const node *kept = build(weft_self(), (int)depth);
    run_jobs(depth / 4 * CHUNKS, grow_trees);
    return total + count(kept);
}

static int overwrite(int64_t chunk, int64_t end, void *unused) {
    (void)end, (void)unused;
    weft_task *self = weft_self();
    unsigned long state = (unsigned long)chunk + 1;
    for (long i = 0; i < size / CHUNKS; i++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        node **slot =
            &table[chunk * (TABLE_SLOTS / CHUNKS) + (long)(state >> 33) % (TABLE_SLOTS / CHUNKS)];
        if (typed)
            weft_gc_store(slot, build_typed(self, 2));
        else
            *slot = build_conservative(2);
    }
    return 0;
}

static long run_conservative_churn(long writes) {
    size = writes;
    size_t bytes = TABLE_SLOTS * sizeof *table;
    table = required(typed ? weft_gc_alloc_typed(table_type, bytes) : weft_gc_alloc(bytes));
    run_jobs(CHUNKS, overwrite);
    for (long i = 0; i < TABLE_SLOTS; i++) total += table[i] ? count(table[i]) : 0;
    return total;
}

static long run_trees(long depth) {
    typed = true;
    return run_conservative_trees(depth);
}

static long run_churn(long writes) {
    typed = true;
    return run_conservative_churn(writes);
}

/* ---- stop: SIZE collections beside a task in a tight loop ---- */

static atomic_bool spinning;

static void *spin(void *unused) {
    for (spinning = true; spinning;) continue;
    return unused;
}

static long run_stop(long collections) {
    weft_task *spinner;
    require(weft_spawn(&spinner, spin, NULL));
    while (!spinning) weft_yield();
    for (long i = 0; i < collections; i++) {
        require(weft_sleep(100000));
        weft_gc_collect();
    }
    spinning = false;
    require(weft_wait(spinner, NULL));
    return (long)pause_count;
}

/* ---- full: the pauses of full collections, with SIZE trees of 1 MiB alive ---- */

static long run_full(long trees) {
    table = required(weft_gc_alloc((size_t)trees * sizeof *table));
    for (long i = 0; i < trees; i++) table[i] = build_conservative(15);
    pause_count = 0;
    for (int round = 0; round < 11; round++) weft_gc_collect();
    for (long i = 0; i < trees; i++) total += count(table[i]);
    return total;
}

const workload collector_workloads[] = {
    {"trees", run_trees, prepare},
    {"churn", run_churn, prepare},
    {"trees-conservative", run_conservative_trees, prepare},
    {"churn-conservative", run_conservative_churn, prepare},
    {"stop", run_stop, prepare},
    {"full", run_full, prepare},
    {0},
};
