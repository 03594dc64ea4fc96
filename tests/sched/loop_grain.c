/* When the default schedule is fine-grained. Each test has a process of its own, so that it starts
 * with a full token bucket and with no body remembered. */
#include "tests/support.h"

/* A fine-grained loop of COUNT iterations has ranges of at most FINE. */
enum { COUNT = 100000, FINE = 98, CLUSTER = 30000 };

/* ---- A cluster of slow iterations is shared. ---- */

static atomic_bool neighbour_ran;

/* Iteration CLUSTER lasts until the one FINE places later has run, which only another task can
 * bring about. It gives up, and fails the loop, if both are in its own range. */
static int wait_for_neighbour(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    bool has_slow = begin <= CLUSTER && CLUSTER < end;
    bool has_neighbour = begin <= CLUSTER + FINE && CLUSTER + FINE < end;
    if (has_slow && has_neighbour) return 1;
    if (has_neighbour) neighbour_ran = true;
    while (has_slow && !neighbour_ran) weft_yield();
    return 0;
}

static int a_cluster_is_shared(void) {
    require(weft_configure("threads", "2") == 0);
    require(weft_for(0, COUNT, wait_for_neighbour, NULL) == 0);
    return 0;
}

static int a_cluster_is_shared_under_a_limit(void) {
    require(weft_configure("threads", "8") == 0);
    weft_loop_options options = {sizeof options, .limit = 2};
    require(weft_for_with(0, COUNT, wait_for_neighbour, NULL, &options) == 0);
    return 0;
}

static int reduce_block(int64_t begin, int64_t end, void *value, void *arg) {
    *(long *)value += end - begin;
    return wait_for_neighbour(begin, end, arg);
}

static void add(void *left, const void *right, void *unused) {
    (void)unused;
    *(long *)left += *(const long *)right;
}

static int a_cluster_is_shared_in_a_reduction(void) {
    require(weft_configure("threads", "2") == 0);
    alarm(60); /* if both blocks are in one chunk, the first waits for ever */
    long total;
    weft_reduction sum = {sizeof sum, sizeof total, .combine = add};
    require(weft_reduce(&total, 0, COUNT, reduce_block, NULL, &sum) == 0);
    require(total == COUNT);
    return 0;
}

/* ---- Which loops are fine-grained. ---- */

static int note_coarse(int64_t begin, int64_t end, void *is_coarse) {
    if (end - begin > FINE) *(atomic_bool *)is_coarse = true;
    return 0;
}

static bool runs_coarse(int (*body)(int64_t begin, int64_t end, void *is_coarse)) {
    atomic_bool is_coarse = false;
    if (weft_for(0, COUNT, body, &is_coarse)) abort();
    return is_coarse;
}

/* Runs short loops until one is coarse-grained. */
static bool empty_the_bucket(void) {
    for (int loop = 0; loop < 1000; loop++)
        if (runs_coarse(note_coarse)) return true;
    return false;
}

static int short_loops_turn_coarse_until_the_thread_rests(void) {
    require(weft_configure("threads", "2") == 0);
    require(!runs_coarse(note_coarse));
    require(empty_the_bucket());
    require(weft_sleep(400 * MILLISECOND) == 0);
    require(!runs_coarse(note_coarse));
    return 0;
}

static int note_coarse_and_end_slowly(int64_t begin, int64_t end, void *is_coarse) {
    note_coarse(begin, end, is_coarse);
    return end == COUNT ? weft_sleep(30 * MILLISECOND) : 0;
}

static int a_long_loop_stays_fine_among_short_ones(void) {
    require(weft_configure("threads", "2") == 0);
    runs_coarse(note_coarse_and_end_slowly);
    for (int round = 0; round < 3; round++) {
        require(empty_the_bucket());
        require(!runs_coarse(note_coarse_and_end_slowly));
    }
    return 0;
}

static int note_coarse_after_set_up(int64_t begin, int64_t end, void *is_coarse) {
    for (uint64_t until = weft_now() + 2000; weft_now() < until;) continue;
    return note_coarse(begin, end, is_coarse);
}

static int costly_calls_are_not_multiplied(void) {
    require(weft_configure("threads", "2") == 0);
    require(runs_coarse(note_coarse_after_set_up));
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(a_cluster_is_shared),
        test_apart(a_cluster_is_shared_under_a_limit),
        test_apart(a_cluster_is_shared_in_a_reduction),
        test_apart(short_loops_turn_coarse_until_the_thread_rests),
        test_apart(a_long_loop_stays_fine_among_short_ones),
        test_apart(costly_calls_are_not_multiplied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
