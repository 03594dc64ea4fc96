/* A million generators are started and dropped half-way, with no other garbage to bring on a
 * collection. Memory must stay flat, and the few that are kept must still work. */
#include "stress_tests/support/objects.h"
#include <inttypes.h>

enum {
    GENERATORS = STRESS_SANITIZED || EMULATED ? 1200 : 1000000,
    KEPT = STRESS_SANITIZED ? 4 : 64,
    KEEP_EVERY = 100,
    ALLOWANCE = 96 << 20, /* leaking a tenth of the stacks would take four times this */
};

static weft_coroutine *_Atomic kept[KEPT];
static int64_t resident_at_first;

static void *count_from(void *start) {
    volatile uintptr_t *number = allocated(weft_gc_alloc_data(sizeof *number));
    for (*number = (uintptr_t)start; weft_coroutine_yield(&(void *){(void *)*number}) == 0;)
        ++*number;
    return NULL;
}

static uintptr_t next_of(weft_coroutine *generator) {
    void *value = NULL;
    stress_ok(weft_coroutine_resume(generator, &value));
    return (uintptr_t)value;
}

/* Every KEEP_EVERY-th generator stays in `kept` long enough to become old before it is dropped. */
static int start_and_drop(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t index = begin; index < end; index++) {
        weft_coroutine *generator = allocated(weft_coroutine_new(count_from, (void *)(index * 4)));
        stress_check(next_of(generator) == (uintptr_t)index * 4, "a generator began wrongly");
        if (index % KEEP_EVERY != 0) continue;
        weft_coroutine *old = atomic_exchange(&kept[index / KEEP_EVERY % KEPT], generator);
        stress_check(!old || next_of(old) % (4UL * KEEP_EVERY) == 1,
                     "a kept generator was damaged");
        stress_progress();
    }
    return 0;
}

/* Each core has an allocation budget, so ALLOWANCE is valid only for a fixed number of threads. */
static void prepare(void) {
    stress_ok(weft_configure("threads", "2"));
    stress_ok(weft_init());
    resident_at_first = process_bytes("VmRSS:");
}

static void run(uint64_t seed) {
    weft_loop_options options = {sizeof options, .limit = 1 + seed % 2};
    stress_ok(weft_for_with(0, GENERATORS, start_and_drop, NULL, &options));
    int64_t grown = process_bytes("VmHWM:") - resident_at_first;
    stress_check(STRESS_SANITIZED || EMULATED || grown < ALLOWANCE,
                 "memory grew by %" PRId64 " MiB", grown >> 20);
}

STRESS_SCENARIO(.name = "abandoned-generators", .prepare = prepare, .round = run,
                .summary = "a million generators that never finish run in flat memory")
