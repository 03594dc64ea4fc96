/* Runs one scenario. A child process does the rounds, so that the parent survives to report
 * whatever ends them: a failed check, the watchdog, a signal or a sanitizer. The child leaves its
 * verdict and the cause in `outcome`, a shared mapping. A watchdog thread in the child dumps the
 * tasks and exits if `progress` grows stale. */
#include "stress_tests/harness/harness.h"
#include "tools/child.h"
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WATCH_MICROSECONDS = 50000, DUMP_SECONDS = 10 };

/* Shared with the parent, which reads it once the child has ended. */
static struct outcome {
    stress_options options;
    char name[64];
    _Atomic uint64_t round; /* the latest to have begun, counting from 1 */
    stress_verdict verdict;
    char why[1000];
} * outcome;

static const stress_options *chosen;
static const stress_scenario *running;

/* The time of the latest stress_progress. Accesses are relaxed, since no other data depends on
 * it. */
static _Atomic uint64_t progress;

static double seconds_since(uint64_t time) { return (double)(weft_now() - time) * 1e-9; }

/* Gives the first caller the right to write `outcome`. Later callers block until the process
 * ends. */
static void claim_outcome(void) {
    static atomic_flag claimed = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&claimed))
        for (;;) sleep(1);
}

int stress_threads(void) { return chosen->threads; }

char *stress_new_path(char path[STRESS_PATH_SIZE]) {
    static atomic_uint count;
    snprintf(path, STRESS_PATH_SIZE, "%s/weft-stress-%d-%u", ON_WINDOWS ? getenv("TEMP") : "/tmp",
             (int)getpid(), count++);
    return path;
}

int64_t stress_stat(const char *name) {
    int64_t value;
    stress_ok(weft_stat(name, &value));
    return value;
}

void stress_skip(const char *why_format, ...) {
    claim_outcome();
    va_list args;
    va_start(args, why_format);
    vsnprintf(outcome->why, sizeof outcome->why, why_format, args);
    va_end(args);
    outcome->verdict = STRESS_SKIPPED;
    _exit(0);
}

void stress_need_file(const char *path) {
    if (access(path, R_OK) != 0) stress_skip("%s: %m", path);
}

void stress_fail(const char *file, int line, const char *format, ...) {
    claim_outcome();
    int used =
        snprintf(outcome->why, sizeof outcome->why, "%.200s:%d: ", strrchr(file, '/') + 1, line);
    va_list args;
    va_start(args, format);
    vsnprintf(outcome->why + used, sizeof outcome->why - used, format, args);
    va_end(args);
    if (chosen->apart) fprintf(stderr, "%s\n", outcome->why);
    _exit(1);
}

/* The watchdog. This thread never attaches to Weft, so no bug in the runtime can stop it. A
 * sanitizer that is stuck in a report can, and the alarm then ends the process. */
static void *watch(void *unused) {
    (void)unused;
    do {
        child_set_alarm((unsigned)chosen->watchdog + DUMP_SECONDS);
        usleep(WATCH_MICROSECONDS);
    } while (seconds_since(atomic_load_explicit(&progress, memory_order_relaxed)) <
             chosen->watchdog);
    child_set_alarm(DUMP_SECONDS);
    claim_outcome();
    snprintf(outcome->why, sizeof outcome->why, "it hung for %g s, with the tasks shown above",
             chosen->watchdog);
    weft_dump_tasks(STDERR_FILENO);
    _exit(1);
}

void stress_progress(void) { atomic_store_explicit(&progress, weft_now(), memory_order_relaxed); }

static void seed_chaos(uint64_t seed) {
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, seed);
    if (WEFT_CHECKED) stress_ok(weft_configure("chaos_seed", text));
}

static bool is_done(uint64_t start) {
    return outcome->round == chosen->rounds ||
           (chosen->seconds > 0 && seconds_since(start) >= chosen->seconds);
}

static void run_rounds(void *shared) {
    outcome = shared;
    chosen = &outcome->options;
    const stress_scenario *scenario = running = stress_find(outcome->name);
    seed_chaos(chosen->seed);
    stress_progress();
    pthread_t watchdog;
    int error = pthread_create(&watchdog, NULL, watch, NULL);
    stress_check(!error, "cannot start the watchdog: %s", strerror(error));
    pthread_detach(watchdog);

    if (scenario->prepare) scenario->prepare();
    uint64_t start = weft_now(), seeds = chosen->seed;
    do {
        stress_progress();
        outcome->round++;
        scenario->round(stress_random(&seeds));
    } while (!is_done(start));
    stress_progress();
    if (scenario->finish) scenario->finish();
    outcome->verdict = STRESS_PASSED;
}

stress_ending stress_apart(uint64_t seed) {
    char seed_option[32], threads_option[32];
    snprintf(seed_option, sizeof seed_option, "--seed=%" PRIu64, seed);
    snprintf(threads_option, sizeof threads_option, "--threads=%d", chosen->threads);
    char *arguments[] = {program_invocation_name,
                         (char *)running->name,
                         "--apart",
                         seed_option,
                         threads_option,
                         NULL};
    return stress_program(stress_own_program(), arguments);
}

void stress_run_apart(const stress_scenario *scenario, const stress_options *options) {
    static struct outcome own;
    outcome = &own;
    chosen = options;
    stress_end_with_parent();
    seed_chaos(options->seed);
    scenario->apart(options->seed);
    exit(0);
}

static void report_failure(const char *name, const child *runner) {
    if (outcome->round)
        printf("%s: FAILED in round %" PRIu64 ": ", name, outcome->round);
    else
        printf("%s: FAILED before the first round: ", name);
    if (*outcome->why && outcome->verdict == STRESS_FAILED)
        puts(outcome->why);
    else if (strcmp(runner->crash, CHILD_HUNG) == 0)
        puts("it hung, and so did the watchdog");
    else if (*runner->crash)
        printf("it crashed with %s\n", runner->crash);
    else
        printf("it exited with status %d\n", runner->status);
}

stress_verdict stress_run(const stress_scenario *scenario, const stress_options *options) {
    child runner;
    if (!child_prepare(&runner, sizeof *outcome)) err(1, "cannot share memory");
    outcome = runner.shared;
    outcome->options = *options;
    snprintf(outcome->name, sizeof outcome->name, "%s", scenario->name);
    uint64_t start = weft_now();
    if (!child_start(&runner, run_rounds)) err(1, "cannot run %s", scenario->name);
    child_await(&runner, -1);

    stress_verdict verdict = *runner.crash || runner.status ? STRESS_FAILED : outcome->verdict;
    if (verdict == STRESS_FAILED)
        report_failure(scenario->name, &runner);
    else if (verdict == STRESS_SKIPPED)
        printf("%s: cannot run here: %s\n", scenario->name, outcome->why);
    else
        printf("%s: passed %" PRIu64 " round%s in %.1f s\n", scenario->name, outcome->round,
               outcome->round == 1 ? "" : "s", seconds_since(start));
    child_free(&runner);
    return verdict;
}
