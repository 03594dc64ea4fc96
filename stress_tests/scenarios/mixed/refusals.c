/* Fault injection. A checked build refuses memory, mappings and threads at random while steps are
 * taken, in a new process so that Weft's start-up is covered too. Each call must return WEFT_ENOMEM
 * or succeed. Once the refusals end, everything must work and nothing may have leaked. */
#include "stress_tests/steps/steps.h"
#include "stress_tests/support/objects.h"
#include "stress_tests/support/process.h"
#include <inttypes.h>

enum { TAKERS = 3, FEWEST_REFUSALS = 60, MOST_FALSELY_RETAINED = 16 };

static void *take_each(void *seed) {
    while (!steps_prepare()) continue;
    steps_take_each((uintptr_t)seed);
    return NULL;
}

static void work_and_shut_down(uint64_t seed) {
    steps_use_gpu = weft_gpu_available();
    pthread_t thread = start_thread(take_each, (void *)stress_random(&seed));
    weft_task *tasks[TAKERS] = {0};
    for (int index = 0; index < TAKERS; index++)
        granted(weft_spawn(&tasks[index], take_each, (void *)stress_random(&seed)));
    for (int index = 0; index < TAKERS; index++)
        if (tasks[index]) stress_ok(weft_wait(tasks[index], NULL));
    pthread_join(thread, NULL);
    weft_gc_collect();
    granted(weft_gc_wait_finalizers());
    stress_ok(weft_shutdown());
}

typedef struct holdings {
    int threads, descriptors;
    int64_t blocks;
} holdings;

static holdings refuse_and_recover(uint64_t *random) {
    static const char *const odds[] = {"3", "8", "30"};
    steps_may_be_refused = true;
    stress_ok(weft_configure("chaos_failures", odds[stress_below(random, 3)]));
    int64_t enough = stress_stat("chaos.failures") + FEWEST_REFUSALS;
    while (stress_stat("chaos.failures") < enough) work_and_shut_down(stress_random(random));
    stress_ok(weft_configure("chaos_failures", "0"));
    steps_may_be_refused = false;
    work_and_shut_down(stress_random(random));
    return (holdings){count_threads(), count_descriptors(), stress_stat("memory.blocks")};
}

/* The first pass makes the allocations that last for the life of the process, so only growth in the
 * second pass is a leak. AddressSanitizer also looks for leaks at exit. */
static void refuse_apart(uint64_t seed) {
    holdings first = refuse_and_recover(&seed), second = refuse_and_recover(&seed);
    stress_check(second.threads == first.threads && second.descriptors == first.descriptors &&
                     second.blocks <= first.blocks + MOST_FALSELY_RETAINED,
                 "%d threads, %d descriptors and %" PRId64 " blocks became %d, %d and %" PRId64,
                 first.threads, first.descriptors, first.blocks, second.threads, second.descriptors,
                 second.blocks);
}

static void prepare(void) {
    if (!WEFT_CHECKED) stress_skip("only a checked build refuses on purpose");
}

static void run(uint64_t seed) {
    stress_ending ending = stress_apart(seed);
    stress_check(ending.status == 0, "it ended with status %#x and: %s", ending.status,
                 ending.errors);
}

STRESS_SCENARIO(.name = "refusals", .prepare = prepare, .round = run, .apart = refuse_apart,
                .summary = "calls give an error or carry on when memory or threads are refused")
