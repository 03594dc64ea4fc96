/* Measures the process's CPU time, under a trickle of tiny jobs and then with no work. A busy
 * machine gives the process less CPU time, not more, so the limits hold there too. */
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>
#include <time.h>

enum { DROPS = 50, GAP = 5000000, SEARCHES_END = 20000000, WIDTH = 8 };

/* On Windows processor time advances in ticks of 16 ms, and any moment of work may be charged a
 * whole one. So there the rest is long enough for the limit to allow two. */
enum { REST = ON_WINDOWS ? 2000000000 : 250000000 };

/* The limits, in cores. A worker that never slept would use 1. MOST_AT_REST allows for the watchdog
 * thread. */
static const double MOST_IN_TRICKLE = 0.5, MOST_AT_REST = 0.02;

static atomic_long done;

static void *tiny_task(void *unused) {
    done += WIDTH;
    return unused;
}

static int tiny_range(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    done += end - begin;
    return 0;
}

static void trickle(uint64_t seed) {
    done = 0;
    for (int drop = 0; drop < DROPS; drop++) {
        weft_task *task;
        if (stress_below(&seed, 2)) {
            stress_ok(weft_spawn(&task, tiny_task, NULL));
            stress_ok(weft_wait(task, NULL));
        } else {
            stress_ok(weft_for(0, WIDTH, tiny_range, NULL));
        }
        stress_ok(weft_sleep(GAP));
    }
    stress_check(done == DROPS * WIDTH, "%ld of %d jobs ran", done, DROPS * WIDTH);
}

static void sleep_through_rest(uint64_t unused) {
    (void)unused;
    stress_ok(weft_sleep(REST));
}

static double processor_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static double cores_used_by(void (*phase)(uint64_t seed), uint64_t seed) {
    uint64_t began = weft_now();
    double before = processor_seconds();
    phase(seed);
    return (processor_seconds() - before) / ((double)(weft_now() - began) * 1e-9);
}

/* The measurement begins once the workers have stopped searching for work, which takes each up to 3
 * ms. */
static void *check_rest(void *unused) {
    stress_ok(weft_sleep(SEARCHES_END));
    double cores = cores_used_by(sleep_through_rest, 0);
    stress_check(cores < MOST_AT_REST, "with nothing to do, %.3f cores were busy", cores);
    return unused;
}

static void prepare(void) {
    if (WEFT_CHECKED) stress_ok(weft_configure("chaos_seed", "0")); /* chaos delays use CPU time */
    trickle(0);                                                     /* starts the threads */
}

static void run(uint64_t seed) {
    double cores = cores_used_by(trickle, seed);
    stress_check(cores < MOST_IN_TRICKLE, "a trickle of jobs kept %.2f cores busy", cores);
    if (seed % 2) {
        weft_task *sleeper;
        stress_ok(weft_spawn(&sleeper, check_rest, NULL));
        stress_ok(weft_wait(sleeper, NULL));
    } else {
        check_rest(NULL);
    }
}

STRESS_SCENARIO(.name = "idle-spin", .prepare = prepare, .round = run,
                .summary = "processor time follows the work, and stops when it does")
