/* child.h by fork(). The parent waits for SIGCHLD. Nothing here needs a descriptor, so it works
 * even when none is left. */
#include "tools/child.h"
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

bool child_prepare(child *self, size_t size) {
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *self = (child){shared == MAP_FAILED ? NULL : shared, size};
    return self->shared;
}

bool child_start(child *self, child_function *fn) {
    signal(SIGCHLD, SIG_DFL); /* if SIGCHLD were ignored, a child would leave no status */
    fflush(stdout);
    pid_t parent = getpid();
    self->process = fork();
    if (self->process != 0) return self->process > 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1); /* the parent died before prctl */
    fn(self->shared);
    exit(0);
}

void child_resume(void) {}

const void *child_translate(const child *self, const void *pointer) {
    (void)self;
    return pointer;
}

bool child_await(child *self, int seconds) {
    sigset_t ended, before;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &before);
    int status;
    bool is_over;
    while (!(is_over = waitpid((pid_t)self->process, &status, WNOHANG) > 0) && seconds != 0)
        if (sigtimedwait(&ended, NULL, &(struct timespec){1}) < 0 && errno == EAGAIN && seconds > 0)
            seconds--;
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (is_over && WIFEXITED(status))
        self->status = WEXITSTATUS(status);
    else if (is_over && WTERMSIG(status) == SIGALRM)
        snprintf(self->crash, sizeof self->crash, CHILD_HUNG);
    else if (is_over)
        snprintf(self->crash, sizeof self->crash, "signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    return is_over;
}

void child_kill(child *self) { kill((pid_t)self->process, SIGKILL); }

void child_free(child *self) {
    if (self->shared) munmap(self->shared, self->size);
}

void child_forgo_core_file(void) { setrlimit(RLIMIT_CORE, &(struct rlimit){0}); }
void child_set_alarm(unsigned seconds) { alarm(seconds); }
