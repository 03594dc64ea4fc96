/* A child process overflows a stack, and must end with one report that names the task and the
 * setting to raise. */
#include "stress_tests/harness/stress.h"
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* The ways to overflow. seed % WAYS chooses. */
enum { ALONE, AMID_COLLECTIONS, WHILE_COLLECTING, WHILE_WAITING, IN_A_LOOP, WAYS };

static uint64_t way;

/* The frames vary in size, so that the stack ends at another call each time. */
__attribute__((noinline)) static void descend(uint64_t seed, long depth) {
    if (depth == 0) return;
    volatile char *frame = __builtin_alloca(1 + stress_below(&seed, 1000));
    *frame = 1;
    /* Weft cannot report an overflow inside ThreadSanitizer's runtime, which holds its own locks
     * there. So this reads 28 KiB ahead, to hit the guard before any call does. */
    if (STRESS_THREAD_SANITIZED) (void)*(volatile char *)((uintptr_t)frame - (28 << 10));
    if (way == AMID_COLLECTIONS) stress_spin(20000);
    if (way == AMID_COLLECTIONS || way == WHILE_COLLECTING) weft_gc_alloc(1 + seed % 10000);
    if (way == WHILE_COLLECTING) weft_gc_collect();
    if (way == WHILE_WAITING) weft_sleep(1000);
    descend(seed, depth - 1);
    *frame = 0;
}

static void *overflow(void *seed) {
    descend((uintptr_t)seed, 1L << 30);
    return NULL;
}

/* The loop's caller runs the first range. The other ranges run on Weft's job stacks, and
 * overflow. */
static int overflow_in_later_ranges(int64_t begin, int64_t end, void *seed) {
    (void)end;
    if (begin > 0) overflow(seed);
    return 0;
}

static void overflow_apart(uint64_t seed) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    stress_ok(weft_configure("stack_size", "64K"));
    stress_ok(weft_configure("job_stack_size", "128K"));
    way = seed % WAYS;
    if (way == IN_A_LOOP) {
        weft_loop_options options = {sizeof options, WEFT_SCHEDULE_STATIC};
        stress_ok(weft_for_with(0, stress_threads(), overflow_in_later_ranges, &seed, &options));
    } else {
        weft_task *task;
        weft_task_options options = {sizeof options, .name = "bottomless"};
        stress_ok(weft_spawn_with(&task, overflow, (void *)seed, &options));
        while (way == AMID_COLLECTIONS) weft_gc_collect();
        stress_ok(weft_wait(task, NULL));
    }
}

static void expect_report(uint64_t seed) {
    bool in_loop = seed % WAYS == IN_A_LOOP;
    stress_ending ending = stress_apart(seed);
    const char *report = strstr(ending.errors, "stack overflow in task");
    stress_check(WIFSIGNALED(ending.status) && WTERMSIG(ending.status) == SIGABRT && report,
                 "way %d ended with status %#x and: %s", (int)(seed % WAYS), ending.status,
                 ending.errors);
    stress_check(!strstr(report + 1, "stack overflow"), "two reports: %s", report);
    stress_check(in_loop || strstr(report, "\"bottomless\""), "the task is not named: %s", report);
    stress_check(strstr(report, in_loop ? "128 KiB; raise the job_stack_size setting"
                                        : "64 KiB; raise the stack_size setting"),
                 "the size or the setting is wrong: %s", report);
}

static void run(uint64_t seed) {
    for (uint64_t each = 0; each < WAYS; each++)
        if (each != IN_A_LOOP || stress_threads() > 1)
            expect_report(stress_below(&seed, UINT32_MAX) * WAYS + each);
}

STRESS_SCENARIO(.name = "stack-overflow", .round = run, .apart = overflow_apart,
                .summary = "an overflow, also during a collection, is reported by name")
