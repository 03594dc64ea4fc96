/* Tasks and plain threads concurrently make, call, exchange and free cfunctions while collections
 * run. Every cfunction has its own context, so a slot that is allocated twice gives a wrong sum,
 * and a leaked slot shows in the counters. */
#include "stress_tests/support/objects.h"
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

enum { PLAIN_THREADS = 3, STEPS = 8, MOST_AT_ONCE = 500, MAILBOXES = 256, CLOSURES = 16 };

typedef int64_t adder(int64_t);

static const weft_signature *unary;
static _Atomic(weft_fn) mailboxes[MAILBOXES]; /* so that slots are freed by other threads */

static int64_t *closures[CLOSURES]; /* shared by all tasks in a round, for weft_cfunction_tie */
static _Atomic(weft_fn) tied[CLOSURES];

static int64_t add_number(int64_t value, void *number) { return value + (intptr_t)number; }
static int64_t add_closure(int64_t value, const int64_t *closure) { return value + *closure; }

static int64_t *new_closure(int64_t amount) {
    int64_t *closure = weft_gc_alloc_data(sizeof *closure);
    stress_check(closure, "%s", weft_last_error());
    *closure = amount;
    return closure;
}

static void check_adds(weft_fn code, int64_t amount) {
    int64_t sum = ((adder *)code)(1);
    stress_check(sum == amount + 1, "1 + %" PRId64 " gave %" PRId64, amount, sum);
}

/* One cfunction in eight is managed, and holds the only reference to its closure. */
static weft_fn new_adder(int64_t amount) {
    weft_fn code;
    if (amount % 8)
        stress_ok(weft_cfunction_new(&code, unary, (weft_fn)add_number, (void *)amount,
                                     WEFT_CFUNCTION_RAW));
    else
        stress_ok(weft_cfunction_new(&code, unary, (weft_fn)add_closure, new_closure(amount), 0));
    return code;
}

static void use_many(uint64_t *seed) {
    weft_fn codes[MOST_AT_ONCE];
    int64_t count = 1 + (int64_t)stress_below(seed, MOST_AT_ONCE);
    int64_t first = (int64_t)(stress_random(seed) >> 2);
    for (int64_t i = 0; i < count; i++) codes[i] = new_adder(first + i);
    if (stress_below(seed, 32) == 0) weft_gc_collect();
    weft_yield();
    for (int64_t i = 0; i < count; i++) {
        check_adds(codes[i], first + i);
        weft_fn code = codes[i];
        if (i % 2) code = atomic_exchange(&mailboxes[stress_below(seed, MAILBOXES)], code);
        if (code) stress_ok(weft_cfunction_free(code));
    }
}

static void use_tied(uint64_t *seed) {
    uint64_t which = stress_below(seed, CLOSURES);
    weft_fn code;
    stress_ok(weft_cfunction_tie(&code, unary, (weft_fn)add_closure, closures[which], 0));
    weft_fn before = atomic_exchange(&tied[which], code);
    stress_check(!before || before == code, "one closure got two cfunctions");
    check_adds(code, *closures[which]);
}

static void *work(void *arg) {
    uint64_t seed = (uintptr_t)arg;
    for (int step = 0; step < STEPS; step++) {
        use_many(&seed);
        use_tied(&seed);
    }
    return NULL;
}

static int work_in_loop(int64_t begin, int64_t end, void *seed) {
    for (int64_t i = begin; i < end; i++) work((void *)((uintptr_t)seed + (uint64_t)i));
    return 0;
}

static void run_round(uint64_t seed) {
    for (int i = 0; i < CLOSURES; i++) {
        closures[i] = new_closure((int64_t)(stress_random(&seed) >> 2));
        tied[i] = NULL;
    }
    pthread_t threads[PLAIN_THREADS];
    for (int i = 0; i < PLAIN_THREADS; i++)
        threads[i] = start_thread(work, (void *)stress_random(&seed));
    stress_ok(weft_for(0, 2 * stress_threads(), work_in_loop, (void *)stress_random(&seed)));
    for (int i = 0; i < PLAIN_THREADS; i++) pthread_join(threads[i], NULL);
}

static void prepare(void) { stress_ok(weft_signature_parse(&unary, "i64(i64)")); }

/* The last round's tied cfunctions are still live, and stale pointers on stacks may keep a few
 * more. */
static void finish(void) {
    for (int i = 0; i < MAILBOXES; i++)
        if (mailboxes[i]) stress_ok(weft_cfunction_free(mailboxes[i]));
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    int64_t live = stress_stat("cfunction.live"), slots = stress_stat("cfunction.slots");
    int64_t workers = 2 * stress_threads() + PLAIN_THREADS;
    stress_check(live <= 2 * CLOSURES + workers, "%" PRId64 " cfunctions were never freed", live);
    stress_check(slots <= 4096 + 2 * MOST_AT_ONCE * workers, "it took %" PRId64 " slots", slots);
}

STRESS_SCENARIO(.name = "trampoline-allocator",
                .summary = "many threads make, call and free cfunctions during collections",
                .prepare = prepare, .round = run_round, .finish = finish)
