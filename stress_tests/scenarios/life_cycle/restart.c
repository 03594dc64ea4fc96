/* The runtime starts, works and shuts down, over and over. After each shutdown the process must
 * have the threads and descriptors that it began with, and the memory that it soon settled at. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/footprint.h"

enum { IDLE_RESTARTS = 10 };

static int threads, descriptors;

/* Uses everything once before counting, since libuv keeps a pipe open after its first use, and the
 * cfunctions keep a file. */
static void prepare(void) {
    steps_prepare();
    steps_take_each(0);
    stress_ok(weft_gc_wait_finalizers());
    stress_ok(weft_shutdown());
    threads = count_threads();
    descriptors = count_descriptors();
}

static void shut_down(void) {
    stress_ok(weft_shutdown());
    stress_check(count_threads() <= threads, "%d threads have become %d", threads, count_threads());
    stress_check(count_descriptors() == descriptors, "%d descriptors have become %d", descriptors,
                 count_descriptors());
}

static void run(uint64_t seed) {
    cell *kept = new_list(seed);
    uint64_t random = seed;
    stress_load_start(stress_random(&random));
    stress_check(weft_shutdown() == WEFT_EBUSY, "a shutdown did not wait for the tasks");
    steps_take_each(stress_random(&random));
    stress_load_stop();
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    shut_down();
    for (int count = 0; count < IDLE_RESTARTS; count++) {
        stress_ok(weft_init());
        shut_down();
    }
    check_list(kept, seed);
    stress_footprint_note();
}

STRESS_SCENARIO(.name = "restart", .prepare = prepare, .round = run,
                .finish = stress_footprint_judge,
                .summary = "starting and shutting down leak no memory, thread or descriptor")
