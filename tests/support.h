/* Helpers for tests of the scheduler and the collector. */
#pragma once
#include "tests/test.h"
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const uint64_t MILLISECOND = 1000000;

static inline void *as_pointer(intptr_t number) { return (void *)number; }

static inline int64_t stat_of(const char *name) {
    int64_t value = -1;
    assert_ok(weft_stat(name, &value));
    return value;
}

#if !defined(__GLIBC__) && !defined(_WIN32) /* musl lacks it */
static inline void closefrom(int lowest) {
    for (int descriptor = lowest; descriptor < 4096; descriptor++) close(descriptor);
}
#endif

/* Runs a group of tests on one core, on two, and on more than the machine may have. */
#define run_at_each_thread_count(tests)                                                            \
    (weft_configure("threads", "1") || cmocka_run_group_tests_name("1 thread", tests, 0, 0) ||     \
     weft_configure("threads", "2") || cmocka_run_group_tests_name("2 threads", tests, 0, 0) ||    \
     weft_configure("threads", "8") || cmocka_run_group_tests_name("8 threads", tests, 0, 0))

/* Whether cores are lent in place of tasks that run for long or block. A test that counts the tasks
 * under way turns that off. */
static inline void lend_cores(bool lends) {
    assert_ok(weft_configure("time_slices", lends ? "on" : "off"));
    assert_ok(weft_configure("detect_blocking", lends ? "on" : "off"));
}

/* Overwrites the dead frames below the caller, where a conservative scan might find pointers. */
__attribute__((noinline, unused, no_sanitize("address"))) static void clear_stack(void) {
    char frames[32 << 10];
    memset(frames, 0, sizeof frames);
    __asm__ volatile("" : : "r"(frames) : "memory");
}

typedef struct outcome {
    int status; /* as waitpid gives it */
    char errors[4096];
} outcome;

/* Runs fn in a process of its own. The test program must not have started Weft itself. On Windows
 * that process has this one's static variables, but not its heap. */
static inline outcome run_apart(int (*fn)(void)) {
    outcome result = {0};
    FILE *errors = tmpfile();
    assert_non_null(errors);
    fflush(NULL);
#ifdef _WIN32
    result.status = run_in_new_process(fn, fileno(errors));
#else
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL); /* cmocka's handler would run on in the child */
        _exit(fn());
    }
    assert_int_equal(waitpid(child, &result.status, 0), child);
#endif
    rewind(errors);
    result.errors[fread(result.errors, 1, sizeof result.errors - 1, errors)] = '\0';
    fclose(errors);
    return result;
}

/* For functions given to run_apart. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, weft_last_error());        \
            return 1;                                                                              \
        }                                                                                          \
    } while (0)

static inline void assert_passes_apart(int (*fn)(void)) {
    outcome result = run_apart(fn);
    if (result.status != 0) fail_msg("status %#x: %s", result.status, result.errors);
}

static inline void passes_apart(void **state) { assert_passes_apart((int (*)(void)) * state); }

/* An entry of a table of tests, for a function that assert_passes_apart is to run. */
#define test_apart(fn)                                                                             \
    { #fn, passes_apart, .initial_state = (fn) }
