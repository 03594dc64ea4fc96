/* The Boehm collector, with parallel marking and huge pages. Usage: bdwgc WORKLOAD SIZE THREADS */
#define GC_THREADS
#include "graph.h"
#include "latency.h"
#include "timing.h"
#include <gc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_THREADS = 256, TABLE_SLOTS = 1 << 20 };

static void *map_huge(void *addr, size_t len, int prot, int flags) {
    void *mapped = (void *)syscall(SYS_mmap, addr, len, prot, flags, -1, 0);
    if (mapped != MAP_FAILED) madvise(mapped, len, MADV_HUGEPAGE);
    return mapped;
}

/* Weft asks for huge pages, and libgc has no setting for them, so this replaces the mmap that libgc
 * calls, under its own lock. The heap grows in pieces that are too small or misaligned for huge
 * pages, so the pieces are cut from a single mapping. */
void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    static const size_t reserved = 16UL << 30;
    static char *range;
    static size_t used;
    if (!(flags & MAP_ANONYMOUS))
        return (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
    if (flags & MAP_FIXED) return map_huge(addr, len, prot, flags);
    if (!range) range = map_huge(NULL, reserved, prot, flags | MAP_NORESERVE);
    if (range == MAP_FAILED || len > reserved - used) return MAP_FAILED;
    used += len;
    return range + used - len;
}

static node *build(int depth) {
    node *n = GC_MALLOC(sizeof *n);
    if (depth > 0) {
        n->left = build(depth - 1);
        n->right = build(depth - 1);
    }
    return n;
}

static long size, threads;
static atomic_long next_job, total;
static node **table;

/* Each worker is given its thread's number. */
static void run(void *(*worker)(void *)) {
    pthread_t ids[MAX_THREADS];
    next_job = 0;
    for (long t = 0; t < threads; t++) pthread_create(&ids[t], NULL, worker, (void *)t);
    for (long t = 0; t < threads; t++) pthread_join(ids[t], NULL);
}

static void *trees_worker(void *unused) {
    for (;;) {
        long job = next_job++, depth = 4 + 4 * (job / CHUNKS), sum = 0;
        if (depth > size) return unused;
        for (long i = 0; i < (1L << (size - depth + 4)) / CHUNKS; i++)
            sum += count(build((int)depth));
        total += sum;
    }
}

static void run_trees(void) {
    double start = now();
    node *kept = build((int)size);
    run(trees_worker);
    report("trees", start, total + count(kept));
}

static void *churn_worker(void *unused) {
    for (long chunk; (chunk = next_job++) < CHUNKS;) {
        unsigned long state = (unsigned long)chunk + 1;
        for (long i = 0; i < size / CHUNKS; i++) {
            state = next_state(state);
            table[chunk * (TABLE_SLOTS / CHUNKS) + (long)(state >> 33) % (TABLE_SLOTS / CHUNKS)] =
                build(2);
        }
    }
    return unused;
}

static void run_churn(void) {
    double start = now();
    table = GC_MALLOC(TABLE_SLOTS * sizeof *table);
    run(churn_worker);
    for (long i = 0; i < TABLE_SLOTS; i++) total += table[i] ? count(table[i]) : 0;
    report("churn", start, total);
}

static graph whole;
static long this_round;

static vertex *new_vertex(void *unused, size_t bytes) {
    (void)unused;
    return GC_MALLOC(bytes);
}

static void store_plainly(void *slot, const void *value) { memcpy(slot, &value, sizeof value); }

static void *graph_worker(void *unused) {
    for (long chunk; (chunk = next_job++) < CHUNKS;)
        rewire(whole, this_round, chunk, new_vertex, store_plainly, NULL);
    return unused;
}

static void run_graph(void) {
    whole = (graph){GC_MALLOC(sizeof(vertex *) << size), 1UL << size};
    for (; this_round < WARM_UP_ROUNDS; this_round++) run(graph_worker);
    double start = now();
    for (; this_round < ALL_ROUNDS; this_round++) run(graph_worker);
    double seconds = now() - start;
    report_seconds("graph", seconds, sum_labels(whole));
}

static long share;
static gaps seen[MOST_SERVERS];

static void *fill(void *server) {
    for (long i = 0; i < share; i++) table[(long)server * share + i] = build(first_depth(i));
    return NULL;
}

static void *serve(void *server) {
    node **entries = table + (long)server * share;
    gaps *own = &seen[(long)server];
    unsigned long state = (unsigned long)server + 1;
    own->last_request = nanoseconds();
    for (long i = 0; i < TURNOVERS * share; i++) {
        state = next_state(state);
        entries[request_entry(state, share)] = build(request_depth(state));
        note_request(own);
    }
    return NULL;
}

static void run_latency(void) {
    share = entries_each(size, threads);
    table = GC_MALLOC((size_t)(threads * share) * sizeof *table);
    run(fill);
    double start = now();
    run(serve);
    double seconds = now() - start;
    for (long i = 0; i < threads * share; i++) total += count(table[i]);
    report_gaps(seen, threads, TURNOVERS * threads * share);
    report_seconds("latency", seconds, total);
}

static long finalized;

static void note_finalized(void *object, void *unused) {
    (void)object, (void)unused;
    finalized++;
}

/* It starts no thread, so the collector takes no locks. */
static void run_finalize(void) {
    double start = now();
    for (long i = 0; i < size; i++)
        GC_register_finalizer_no_order(GC_MALLOC(48), note_finalized, NULL, NULL, NULL);
    GC_gcollect();
    GC_invoke_finalizers();
    report("finalize", start, (finalized + 500) / 1000);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    size = atol(argv[2]);
    threads = atol(argv[3]);
    if (threads < 1 || threads > MAX_THREADS) return 2;
    setenv("GC_MARKERS", argv[3], 1);
    GC_set_all_interior_pointers(0); /* otherwise each 16-byte node is padded to 32 */
    GC_INIT();
    if (!strcmp(argv[1], "finalize")) {
        run_finalize();
        return 0;
    }
    GC_allow_register_threads(); /* starts the markers */
    if (!strcmp(argv[1], "trees"))
        run_trees();
    else if (!strcmp(argv[1], "churn"))
        run_churn();
    else if (!strcmp(argv[1], "graph"))
        run_graph();
    else if (!strcmp(argv[1], "latency"))
        run_latency();
    else
        return 2;
}
