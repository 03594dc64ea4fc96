/* The Boehm collector, with parallel marking and huge pages. Usage: bdwgc WORKLOAD SIZE THREADS */
#define GC_THREADS
#include "timing.h"
#include <gc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct node {
    struct node *left, *right;
} node;
enum { MAX_THREADS = 256, CHUNKS = 16, TABLE_SLOTS = 1 << 20 };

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

static long count(const node *n) { return n->left ? 1 + count(n->left) + count(n->right) : 1; }

static long size, threads;
static atomic_long next_job, total;
static node **table;

static void *trees_worker(void *unused) {
    for (;;) {
        long job = next_job++, depth = 4 + 4 * (job / CHUNKS), sum = 0;
        if (depth > size) return unused;
        for (long i = 0; i < (1L << (size - depth + 4)) / CHUNKS; i++)
            sum += count(build((int)depth));
        total += sum;
    }
}

static void *churn_worker(void *unused) {
    for (long chunk; (chunk = next_job++) < CHUNKS;) {
        unsigned long state = (unsigned long)chunk + 1;
        for (long i = 0; i < size / CHUNKS; i++) {
            state = state * 6364136223846793005UL + 1442695040888963407UL;
            table[chunk * (TABLE_SLOTS / CHUNKS) + (long)(state >> 33) % (TABLE_SLOTS / CHUNKS)] =
                build(2);
        }
    }
    return unused;
}

static void run(void *(*worker)(void *)) {
    pthread_t ids[MAX_THREADS];
    for (long t = 0; t < threads; t++) pthread_create(&ids[t], NULL, worker, NULL);
    for (long t = 0; t < threads; t++) pthread_join(ids[t], NULL);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    size = atol(argv[2]);
    threads = atol(argv[3]);
    setenv("GC_MARKERS", argv[3], 1);
    GC_set_all_interior_pointers(0); /* otherwise each 16-byte node is padded to 32 */
    GC_INIT();
    GC_allow_register_threads();
    double start = now();
    if (!strcmp(argv[1], "trees")) {
        node *kept = build((int)size);
        run(trees_worker);
        report(argv[1], start, total + count(kept));
    } else if (!strcmp(argv[1], "churn")) {
        table = GC_MALLOC(TABLE_SLOTS * sizeof *table);
        run(churn_worker);
        for (long i = 0; i < TABLE_SLOTS; i++) total += table[i] ? count(table[i]) : 0;
        report(argv[1], start, total);
    } else
        return 2;
}
