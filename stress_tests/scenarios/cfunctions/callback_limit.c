/* Ten million cfunctions are live at once, each with a context of its own, and outlast a
 * collection. They are then freed and made again, which must take no new slots. */
#include "stress_tests/support/objects.h"
#include <inttypes.h>

enum { BYTES_EACH = 48, KEPT_BY_A_THREAD = 128, BLOCK = 2048, OBJECT_EVERY = 64 };

typedef int64_t adder(int64_t);

static const weft_signature *unary;
static int64_t count;
static weft_fn *codes;

static int64_t add_number(int64_t value, void *number) { return value + (intptr_t)number; }
static int64_t add_object(int64_t value, const int64_t *object) { return value + *object; }

/* Every OBJECT_EVERY-th cfunction is managed, and holds the only reference to its context
 * object. */
static int make(int64_t begin, int64_t end, void *first) {
    for (int64_t i = begin; i < end; i++) {
        int64_t amount = (intptr_t)first + i;
        if (i % OBJECT_EVERY) {
            stress_ok(weft_cfunction_new(&codes[i], unary, (weft_fn)add_number, (void *)amount,
                                         WEFT_CFUNCTION_RAW));
            continue;
        }
        int64_t *object = allocated(weft_gc_alloc_data(sizeof *object));
        *object = amount;
        stress_ok(weft_cfunction_new(&codes[i], unary, (weft_fn)add_object, object, 0));
    }
    stress_progress();
    return 0;
}

static int call_and_free(int64_t begin, int64_t end, void *first) {
    for (int64_t i = begin; i < end; i++) {
        int64_t sum = ((adder *)codes[i])(1);
        stress_check(sum == (intptr_t)first + i + 1, "cfunction %" PRId64 " has another's context",
                     i);
        stress_ok(weft_cfunction_free(codes[i]));
    }
    stress_progress();
    return 0;
}

static void check_live(int64_t expected) {
    int64_t live = stress_stat("cfunction.live");
    stress_check(live == expected, "%" PRId64 " are live, not %" PRId64, live, expected);
}

static void run_round(uint64_t seed) {
    for (int pass = 0; pass < 2; pass++) {
        void *first = (void *)(stress_random(&seed) >> 2);
        stress_ok(weft_for(0, count, make, first));
        check_live(count);
        collect_and_reuse(&seed);
        stress_ok(weft_for(0, count, call_and_free, first));
        check_live(0);
    }
    /* The bound allows for twice the threads, since a worker that waits may be replaced by
     * another. */
    int64_t slots = stress_stat("cfunction.slots");
    stress_check(slots <= count + BLOCK + 2 * KEPT_BY_A_THREAD * (stress_threads() + 1),
                 "%" PRId64 " cfunctions took %" PRId64 " slots", count, slots);
}

static void prepare(void) {
    count = STRESS_SANITIZED || EMULATED || getenv("STRESS_FEW_CALLBACKS") ? 20000 : 10000000;
    if (sysconf(_SC_PHYS_PAGES) * getpagesize() < count * BYTES_EACH)
        stress_skip("it needs %" PRId64 " MiB of memory", count * BYTES_EACH >> 20);
    codes = malloc((size_t)count * sizeof *codes);
    stress_check(codes, "no memory for the list of cfunctions");
    stress_ok(weft_signature_parse(&unary, "i64(i64)"));
}

static void finish(void) { free(codes); }

STRESS_SCENARIO(.name = "callback-limit", .prepare = prepare, .round = run_round, .finish = finish,
                .summary = "ten million cfunctions are live at once, and their slots are reused")
