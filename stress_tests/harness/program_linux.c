/* Starting other programs on Linux, without Weft's help. */
#include "stress_tests/harness/harness.h"
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

const char *stress_own_program(void) { return "/proc/self/exe"; }

void stress_end_with_parent(void) { prctl(PR_SET_PDEATHSIG, SIGKILL); }

stress_ending stress_program(const char *path, char *const *arguments) {
    FILE *errors = tmpfile();
    stress_check(errors, "cannot make a temporary file: %m");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(errors), STDERR_FILENO);
    pid_t child;
    int error = posix_spawn(&child, path, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    stress_check(!error, "cannot start a process: %s", strerror(error));

    stress_ending ending = {0};
    stress_check(waitpid(child, &ending.status, 0) == child, "waitpid: %m");
    rewind(errors);
    ending.errors[fread(ending.errors, 1, sizeof ending.errors - 1, errors)] = '\0';
    fclose(errors);
    return ending;
}
