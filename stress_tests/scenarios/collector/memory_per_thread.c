/* Many threads each make garbage, then keep data alive, then drop it. No thread exits in between.
 * The heap and resident memory must follow the live data, and not the number of threads. */
#include "stress_tests/support/objects.h"
#include <inttypes.h>

enum {
    THREADS = 32,
    SHARE = 6 << 20,
    SMALLEST = 256,
    ALLOWANCE = 80 << 20, /* for the allocation budget, stacks and the collector's tables */
};

static pthread_barrier_t phase_barrier;
static int64_t resident_at_first;

static size_t any_size(uint64_t *random) { return SMALLEST << stress_below(random, 8); }

static void wait_at_barrier(void *barrier) { pthread_barrier_wait(barrier); }

/* The wait is in weft_blocking, since ThreadSanitizer would delay the stop signal for a thread
 * inside pthread_barrier_wait. */
static void meet(void) { stress_ok(weft_blocking(wait_at_barrier, &phase_barrier)); }

static void wait_for_judgement(void) {
    meet();
    meet();
}

static void *live(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (size_t made = 0, size; made < SHARE; made += size) {
        size = any_size(&random);
        memset(allocated(weft_gc_alloc_data(size)), 1, size);
    }
    wait_for_judgement();
    void *volatile *table = allocated(weft_gc_alloc(SHARE / SMALLEST * sizeof *table));
    size_t count = 0;
    for (size_t made = 0, size; made < SHARE; made += size) {
        size = any_size(&random);
        table[count++] = memset(allocated(weft_gc_alloc_data(size)), 2, size);
    }
    wait_for_judgement();
    while (count > 0) {
        stress_check(*(char *)table[--count] == 2, "a live object was lost");
        table[count] = NULL;
    }
    wait_for_judgement();
    return NULL;
}

static void judge(const char *when, bool collect, int64_t data) {
    meet();
    if (collect) weft_gc_collect();
    int64_t heap = stress_stat("gc.heap_bytes");
    int64_t resident =
        STRESS_SANITIZED || EMULATED ? heap : process_bytes("VmRSS:") - resident_at_first;
    /* Pacing may spend four times the roots, which a sanitizer's static data makes large. */
    int64_t most = 3 * data + ALLOWANCE + 4 * stress_stat("gc.root_bytes");
    stress_check(heap >= data && heap <= most && resident <= most,
                 "%s, with %" PRId64 " MiB alive, the heap has %" PRId64 " MiB and %" PRId64
                 " more are resident",
                 when, data >> 20, heap >> 20, resident >> 20);
    stress_progress();
    meet();
}

/* Each core has an allocation budget, so ALLOWANCE is valid only for a fixed number of threads. */
static void prepare(void) {
    stress_ok(weft_configure("threads", "2"));
    stress_ok(weft_init());
    resident_at_first = process_bytes("VmRSS:");
    pthread_barrier_init(&phase_barrier, NULL, THREADS + 1);
}

static void run(uint64_t seed) {
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        threads[index] = start_thread(live, (void *)stress_random(&seed));
    judge("after only garbage", false, 0);
    judge("while the threads hold data", true, (int64_t)THREADS * SHARE);
    judge("after they let go", true, 0);
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}

STRESS_SCENARIO(.name = "memory-per-thread", .prepare = prepare, .round = run,
                .summary = "resident memory follows live data, not threads, and goes back")
