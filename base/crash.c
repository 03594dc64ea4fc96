/* Crash reports, and the handler of memory faults. Any thread may get here, in a signal handler. */
#include "base/crash.h"
#include "base/log.h"
#include <execinfo.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { FRAMES = 32 };

static void (*claim_fault)(const char *address);
static struct sigaction host_action;

/* The first backtrace loads the unwinder. In a crash that would wait for ever for the loader's
 * lock, if a collector held it while waiting for the crashing thread to stop. */
__attribute__((constructor)) static void load_unwinder(void) {
    void *frame;
    backtrace(&frame, 1);
}

void weft__crash(const char *format, ...) {
    static atomic_flag reporting = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&reporting))
        for (;;) pause();
    va_list args;
    va_start(args, format);
    weft__log_line(format, args);
    va_end(args);
    /* A backtrace may still wait for a lock that is never released. */
    signal(SIGALRM, SIG_DFL);
    alarm(5);
    void *frames[FRAMES];
    backtrace_symbols_fd(frames, backtrace(frames, FRAMES), STDERR_FILENO);
    abort();
}

static void on_fault(int number, siginfo_t *info, void *context) {
    bool sent = info->si_code <= 0; /* by kill, so that it has no address and will not recur */
    if (!sent) claim_fault(info->si_addr);
    if (host_action.sa_handler == SIG_DFL || host_action.sa_handler == SIG_IGN) {
        if (sent && host_action.sa_handler == SIG_IGN) return;
        signal(number, SIG_DFL);
        if (sent) raise(number);
    } else if (host_action.sa_flags & SA_SIGINFO) {
        host_action.sa_sigaction(number, info, context);
    } else {
        host_action.sa_handler(number);
    }
}

void weft__crash_watch_faults(void (*claim)(const char *address)) {
    claim_fault = claim;
    sigaction(SIGSEGV, NULL, &host_action);
    /* The host's mask and flags stay, so that its handler runs as it asked to. */
    struct sigaction action = host_action;
    action.sa_sigaction = on_fault;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, NULL);
}
