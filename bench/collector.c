/* The collector's speed at allocating and freeing small objects, and the two forms that collector.h
 * describes. */
#include "collector.h"
#include <stdatomic.h>

/* ---- The two forms ---- */

bool typed;
static weft_gc_type node_type, table_type;

void use_types(void) {
    weft_gc_type_options options = {sizeof options, "node", .head = {2, 0x3}, .barrier = true};
    require(weft_gc_type_new(&node_type, &options));
    options = (weft_gc_type_options){sizeof options, "table", .element = {1, 0x1}, .barrier = true};
    require(weft_gc_type_new(&table_type, &options));
    typed = true;
    watch_pauses();
}

void use_no_types(void) { watch_pauses(); }

void *new_table(long slots) {
    size_t bytes = (size_t)slots * sizeof(void *);
    return required(typed ? weft_gc_alloc_typed(table_type, bytes) : weft_gc_alloc(bytes));
}

/* Children first, as Go and Julia build them, so the stores need no barrier. */
node *build_typed(weft_task *self, int depth) {
    if (depth == 0) return required(weft_gc_new(self, node_type, sizeof(node)));
    node *left = build_typed(self, depth - 1), *right = build_typed(self, depth - 1);
    node *made = required(weft_gc_new(self, node_type, sizeof *made));
    *made = (node){left, right};
    return made;
}

/* The parent first, as the Boehm collector's peer builds them. */
node *build_conservative(int depth) {
    node *made = required(weft_gc_alloc(sizeof *made));
    if (depth > 0) {
        made->left = build_conservative(depth - 1);
        made->right = build_conservative(depth - 1);
    }
    return made;
}

/* ---- trees: short-lived trees of many depths, beside a long-lived tree of depth SIZE ---- */

static long size;
static atomic_long total;

static node *build(weft_task *self, int depth) {
    return typed ? build_typed(self, depth) : build_conservative(depth);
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

static long run_trees(long depth) {
    if (depth > 30) errx(2, "the size is %ld, but this workload takes a depth up to 30", depth);
    size = depth;
    const node *kept = build(weft_self(), (int)depth);
    run_jobs(depth / 4 * CHUNKS, grow_trees, NULL);
    return total + count(kept);
}

/* ---- churn: SIZE small trees overwrite random entries of a large table ---- */

enum { TABLE_SLOTS = 1 << 20, CHUNK_SLOTS = TABLE_SLOTS / CHUNKS };

static node **table;

static int overwrite(int64_t chunk, int64_t end, void *unused) {
    (void)end, (void)unused;
    weft_task *self = weft_self();
    unsigned long state = (unsigned long)chunk + 1;
    for (long i = 0; i < size / CHUNKS; i++) {
        state = next_state(state);
        store_new_tree(self, &table[chunk * CHUNK_SLOTS + (long)(state >> 33) % CHUNK_SLOTS], 2);
    }
    return 0;
}

static long run_churn(long writes) {
    size = writes;
    table = new_table(TABLE_SLOTS);
    run_jobs(CHUNKS, overwrite, NULL);
    for (long i = 0; i < TABLE_SLOTS; i++) total += table[i] ? count(table[i]) : 0;
    return total;
}

/* ---- finalize: one thread makes SIZE short-lived objects with finalizers ---- */

static long finalized;

static void note_finalized(void *object, void *unused) {
    (void)object, (void)unused;
    finalized++;
}

static long run_finalize(long objects) {
    for (long i = 0; i < objects; i++)
        require(weft_gc_finalize(required(weft_gc_alloc(48)), note_finalized, NULL));
    weft_gc_collect();
    require(weft_gc_wait_finalizers());
    return (finalized + 500) / 1000; /* in thousands, since a stale word may keep a few alive */
}

const workload collector_workloads[] = {
    {"trees", run_trees, use_types},
    {"churn", run_churn, use_types},
    {"trees-conservative", run_trees, use_no_types},
    {"churn-conservative", run_churn, use_no_types},
    {"finalize", run_finalize, use_no_types},
    {0},
};
