/* The child answers through shared memory and is awaited by its signal, so this works even when no
 * descriptor is left. */
#include "tools/doctor/apart.h"
#include "tools/doctor/variables.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENT_SECONDS = 5 };

typedef struct answer {
    trial trial;
    bool finished;
} answer;

static _Noreturn void serve(const check *wanted, answer *shared, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1); /* it died too soon for that */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* What a driver prints must stay out of the report. */
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0) dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    variables_set_aside();

    verdict *result = &shared->trial.result;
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

static bool ends_within(pid_t child, int seconds, int *status) {
    sigset_t ended, before;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &before);
    bool over;
    while (!(over = waitpid(child, status, WNOHANG) == child) && seconds > 0)
        seconds -= sigtimedwait(&ended, NULL, &(struct timespec){1}) < 0 && errno == EAGAIN;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return over;
}

static bool await(const check *wanted, pid_t child, int seconds, int *status) {
    if (seconds > PATIENT_SECONDS) {
        if (ends_within(child, PATIENT_SECONDS, status)) return true;
        fprintf(stderr, "weft doctor: waiting up to %d s for the %s check\n", seconds,
                wanted->name);
        seconds -= PATIENT_SECONDS;
    }
    if (ends_within(child, seconds, status)) return true;
    kill(child, SIGKILL);
    ends_within(child, 1, status); /* one that is stuck in a driver may never end */
    return false;
}

static void watch(const check *wanted, pid_t child, int seconds, const answer *shared,
                  verdict *result) {
    int status;
    if (!await(wanted, child, seconds, &status))
        snprintf(result->message, sizeof result->message, "it had not finished after %d s",
                 seconds);
    else if (WIFSIGNALED(status))
        snprintf(result->message, sizeof result->message, "it was ended by signal %d (%s)",
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    else if (!shared->finished || WEXITSTATUS(status))
        snprintf(result->message, sizeof result->message, "it exited early, with status %d",
                 WEXITSTATUS(status));
    else
        *result = shared->trial.result;
}

void run_apart(const check *wanted, int seconds, verdict *result, fact_list *facts) {
    *result = (verdict){wanted->name, FAILED, wanted->advice};
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, a child would leave no status */
    answer *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t parent = getpid(), child = -1;
    if (shared != MAP_FAILED) {
        shared->trial.result = *result;
        child = fork();
    }
    if (child == 0) serve(wanted, shared, parent);
    if (child < 0) {
        snprintf(result->message, sizeof result->message, "cannot start a process for it: %s",
                 strerror(errno));
        result->advice = "Processes or memory are short. End some, or raise `ulimit -u`, `ulimit "
                         "-v` or the container's limits.";
    } else {
        watch(wanted, child, seconds, shared, result);
        for (int i = 0; i < shared->trial.facts.count && facts->count < MOST_FACTS; i++)
            facts->items[facts->count++] = shared->trial.facts.items[i];
    }
    if (shared != MAP_FAILED) munmap(shared, sizeof *shared);
}
