/* What the harness's own files share. Scenarios need only stress.h. */
#pragma once
#include "stress_tests/harness/stress.h"

typedef struct stress_options {
    double seconds;  /* for each scenario; 0 is no limit */
    uint64_t rounds; /* 0 is no limit; the first limit reached ends the scenario */
    double watchdog; /* the seconds after which a round counts as hung */
    uint64_t seed;
    int threads;
    bool apart; /* this process was started by stress_apart */
} stress_options;

typedef enum stress_verdict { STRESS_FAILED, STRESS_PASSED, STRESS_SKIPPED } stress_verdict;

/* Runs the scenario in a child process, and prints how it went. Weft must not have started. */
stress_verdict stress_run(const stress_scenario *scenario, const stress_options *options);

/* The main function of a process that stress_apart has started. */
_Noreturn void stress_run_apart(const stress_scenario *scenario, const stress_options *options);

const stress_scenario *stress_find(const char *name); /* exits if there is none */

/* From program_SYSTEM.c. */
const char *stress_own_program(void);
void stress_end_with_parent(void);
