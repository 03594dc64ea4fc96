/* Loops inside loops, on any mix of schedules. Each cell is visited once, an inner loop spreads to
 * other threads, and no level adds threads of its own. */
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { LEVELS = 3, SIDE = 9, CELLS = SIDE * SIDE * SIDE, SPREAD = 1 };

static int visits[CELLS];

typedef struct block {
    int level;
    int64_t number; /* among the blocks of its level */
    uint64_t seed;
} block;

static void visit(block whole);

static int visit_parts(int64_t begin, int64_t end, void *arg) {
    const block *whole = arg;
    for (int64_t part = begin; part < end; part++)
        visit((block){whole->level + 1, whole->number * SIDE + part, whole->seed + part});
    return 0;
}

static void visit(block whole) {
    if (whole.level == LEVELS) {
        stress_spin(stress_below(&whole.seed, 2000));
        visits[whole.number]++;
    } else {
        weft_loop_options options = stress_any_schedule(&whole.seed);
        stress_ok(weft_for_with(0, SIDE, visit_parts, &whole, &options));
    }
}

static _Atomic pid_t first_thread;
static atomic_bool spread;

static int work_until_spread(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    pid_t none = 0, thread = gettid();
    atomic_compare_exchange_strong(&first_thread, &none, thread);
    if (thread != first_thread) spread = true;
    for (int64_t index = begin; index < end && !spread; index++) stress_spin(1000);
    return spread ? SPREAD : 0;
}

/* The inner loop ends only when a second thread joins in, so running it serially shows as a
 * hang. */
static int run_endless_loop(int64_t begin, int64_t end, void *options) {
    (void)begin, (void)end;
    return weft_for_with(0, INT64_MAX, work_until_spread, NULL, options);
}

static void check_spreading(uint64_t seed) {
    first_thread = 0;
    spread = false;
    weft_loop_options outer = stress_any_schedule(&seed), inner = stress_any_schedule(&seed);
    int result = weft_for_with(0, 1, run_endless_loop, &inner, &outer);
    stress_check(result == SPREAD, "the loops gave %d: %s", result, weft_last_error());
}

static void run(uint64_t seed) {
    memset(visits, 0, sizeof visits);
    visit((block){.seed = stress_random(&seed)});
    for (int cell = 0; cell < CELLS; cell++)
        stress_check(visits[cell] == 1, "cell %d was visited %d times", cell, visits[cell]);
    if (stress_threads() > 1) check_spreading(seed);
    long workers = stress_stat("sched.workers");
    stress_check(workers <= stress_threads(), "there are %ld workers for %d threads", workers,
                 stress_threads());
}

/* On an overloaded machine, a core may be lent for a thread that the kernel keeps waiting. That
 * would hide whether nesting adds threads. */
static void prepare(void) {
    stress_ok(weft_configure("time_slices", "off"));
    stress_ok(weft_configure("detect_blocking", "off"));
}

STRESS_SCENARIO(.name = "nested-loops", .prepare = prepare, .round = run,
                .summary = "loops inside loops share one set of workers")
