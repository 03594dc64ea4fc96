/* Runs each check in a child process, which returns its result through shared memory. */
#include "tools/child.h"
#include "tools/doctor/doctor.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SILENT_SECONDS = 5 }; /* after which the user is told which check is slow */

typedef struct answer {
    ptrdiff_t check; /* its index */
    trial trial;
    bool finished;
} answer;

static void run_as_child(void *arg) {
    answer *shared = arg;
    const check *wanted = &checks[shared->check];
    child_forgo_core_file();
    /* What a driver prints must stay out of the report. */
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0) dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    variables_unset_harmful();

    verdict *result = &shared->trial.result;
    *result = (verdict){.grade = FAILED, .advice = *wanted->advice};
    int error = wanted->run(&shared->trial);
    if (!error) error = weft_shutdown();
    if (error) {
        snprintf(result->message, sizeof result->message, "%s", weft_last_error());
    } else {
        result->grade = PASSED;
        result->advice = NULL;
    }
    shared->finished = true;
    _exit(0);
}

static bool await(const check *wanted, child *runner, int seconds) {
    if (seconds > SILENT_SECONDS) {
        if (child_await(runner, SILENT_SECONDS)) return true;
        fprintf(stderr, "weft doctor: waiting up to %d s for the %s check\n", seconds,
                wanted->name);
        seconds -= SILENT_SECONDS;
    }
    if (child_await(runner, seconds)) return true;
    child_kill(runner);
    child_await(runner, 1); /* a child stuck in a driver may never end */
    return false;
}

static void watch(const check *wanted, child *runner, int seconds, verdict *result) {
    const answer *shared = runner->shared;
    if (!await(wanted, runner, seconds)) {
        snprintf(result->message, sizeof result->message, "it had not finished after %d s",
                 seconds);
    } else if (*runner->crash) {
        snprintf(result->message, sizeof result->message, "it was ended by %s", runner->crash);
    } else if (!shared->finished || runner->status) {
        snprintf(result->message, sizeof result->message, "it exited early, with status %d",
                 runner->status);
    } else {
        *result = shared->trial.result;
        result->check = wanted->name;
        result->advice = child_translate(runner, result->advice);
    }
}

void run_in_child(const check *wanted, int seconds, verdict *result, fact_list *facts) {
    *result = (verdict){wanted->name, FAILED, *wanted->advice};
    child runner;
    answer *shared = child_prepare(&runner, sizeof *shared) ? runner.shared : NULL;
    if (shared) shared->check = wanted - checks;
    if (shared && child_start(&runner, run_as_child)) {
        watch(wanted, &runner, seconds, result);
        for (int i = 0; i < shared->trial.facts.count && facts->count < MOST_FACTS; i++)
            facts->items[facts->count++] = shared->trial.facts.items[i];
    } else {
        snprintf(result->message, sizeof result->message, "cannot start a process for it: %s",
                 strerror(errno));
        result->advice = system_advice.process;
    }
    child_free(&runner);
}
