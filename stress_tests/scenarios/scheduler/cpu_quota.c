/* A process in a control group with a CPU quota must get as many threads as the quota has CPUs. The
 * group is made below the scenario's own, holds only that process, and is removed before any check
 * can fail. */
#include "stress_tests/harness/stress.h"
#include "stress_tests/support/control_group.h"
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PERIOD = 100000, ITERATIONS = 1000 }; /* PERIOD is a new group's default, in microseconds */

static control_group group;

static int count_range(int64_t begin, int64_t end, void *count) {
    *(atomic_long *)count += end - begin;
    return 0;
}

static void run_in_group(uint64_t unused) {
    (void)unused;
    group = name_control_group("cpu", getppid());
    int error = write_control(&group, "cgroup.procs", 0);
    stress_check(!error, "cannot enter %s: %s", group.path, strerror(error));
    stress_ok(weft_configure("threads", "auto"));
    stress_ok(weft_init());
    atomic_long count = 0;
    stress_ok(weft_for(0, ITERATIONS, count_range, &count));
    stress_check(count == ITERATIONS, "%ld of %d iterations ran", count, ITERATIONS);
    fprintf(stderr, "threads %ld, workers %ld", stress_stat("sched.threads"),
            stress_stat("sched.workers"));
}

static void try_quota(long quota, long threads) {
    if (mkdir(group.path, 0755) != 0)
        stress_skip("cannot make the control group %s: %m", group.path);
    int error = write_control(&group, group.unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    stress_ending ending = error ? (stress_ending){0} : stress_apart(0);
    stress_check(rmdir(group.path) == 0, "cannot remove %s: %m", group.path);
    if (error) stress_skip("cannot give %s a CPU quota: %s", group.path, strerror(error));
    char expected[64];
    snprintf(expected, sizeof expected, "threads %ld, workers %ld", threads, threads);
    stress_check(ending.status == 0 && strcmp(ending.errors, expected) == 0,
                 "with %.2f CPUs it should have %s, but ended with status %#x and: %s",
                 (double)quota / PERIOD, expected, ending.status, ending.errors);
}

static long available; /* the thread count without this scenario's quota */

static void prepare(void) {
    group = name_control_group("cpu", getpid());
    if (!*group.path) stress_skip("the process is in no control group");
    stress_ok(weft_configure("threads", "auto"));
    available = stress_stat("sched.threads");
    if (available < 2) stress_skip("on one CPU a quota changes nothing");
}

/* A fraction of a CPU is rounded up. */
static void run(uint64_t seed) {
    long whole = 1 + (long)stress_below(&seed, available - 1);
    try_quota(whole * PERIOD, whole);
    try_quota(whole * PERIOD - PERIOD / 2, whole);
    try_quota(whole * PERIOD + PERIOD / 10, whole + 1);
}

STRESS_SCENARIO(.name = "cpu-quota", .prepare = prepare, .round = run, .apart = run_in_group,
                .summary = "the thread count follows a real control group's CPU quota")
