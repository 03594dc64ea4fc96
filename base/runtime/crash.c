/* Crash reports, and the handler of faults. Any thread may get here, in a signal handler. */
#include "base/runtime/crash.h"
#include "base/os/registers.h"
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "base/runtime/subsystem.h"
#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FRAMES = 32, REPORT_SECONDS = 5 };

static const int others[] = {SIGBUS, SIGILL, SIGFPE}; /* the faults beside SIGSEGV */

static void (*claim_fault)(const char *address, const char *stack_pointer);
static bool (*_Atomic identify_culprit)(weft__culprit *culprit);
static struct sigaction host_action; /* for SIGSEGV */
static atomic_bool reporting;
static _Atomic pid_t unwinding; /* the reporting thread, while a fault sends it to give_up */
static sigjmp_buf give_up;

/* The first backtrace loads the unwinder. In a crash that would wait for ever for the loader's
 * lock, if a collector held it while waiting for the crashing thread to stop. */
__attribute__((constructor)) static void load_unwinder(void) {
    void *frame;
    backtrace(&frame, 1);
}

/* Returns only to the first caller, which is to end the process. */
static void take_the_floor(void) {
    if (unwinding == gettid()) siglongjmp(give_up, 1);
    weft__pthread_cancel_defer();
    if (atomic_exchange(&reporting, true))
        for (;;) pause();
}

static void forget_report(void) { reporting = false; }

WEFT__ATFORK(.child = forget_report)

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    weft__log_line(format, args);
    va_end(args);
}

/* The unwinder itself faults after a wild jump or on a damaged stack. What it had found is shown.
 */
static void show_backtrace(void) {
    static void *frames[FRAMES + 1];
    if (sigsetjmp(give_up, true) == 0) {
        unwinding = gettid();
        backtrace(frames, FRAMES);
    }
    unwinding = 0;
    int count = 0;
    while (frames[count]) count++;
    backtrace_symbols_fd(frames, count, STDERR_FILENO);
}

static void show_code(const weft__culprit *culprit) {
    /* This may still wait for a lock that is never released. */
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    weft__crash_allow_faults(&mask);
    sigdelset(&mask, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    alarm(REPORT_SECONDS);

    show_backtrace();
    if (!culprit->spawned_at) return;
    say("the task was spawned at");
    backtrace_symbols_fd(&culprit->spawned_at, 1, STDERR_FILENO);
}

__attribute__((format(printf, 1, 0))) static void report(const char *format, va_list args) {
    take_the_floor();
    weft__log_line(format, args);
    weft__culprit culprit = {0};
    if (identify_culprit) identify_culprit(&culprit);
    show_code(&culprit);
}

void weft__crash_report(const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(format, args);
    va_end(args);
}

void weft__crash(const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(format, args);
    va_end(args);
    abort();
}

static void report_fault(int number, const siginfo_t *info) {
    take_the_floor();
    weft__culprit culprit = {0};
    if (!identify_culprit(&culprit)) return;
    say("SIG%s at address %#lx in %s", sigabbrev_np(number), (unsigned long)info->si_addr,
        culprit.text);
    show_code(&culprit);
}

static bool is_sent(const siginfo_t *info) { return info->si_code <= 0; } /* as by kill */

/* Returning repeats a fault, so a debugger or a core file shows it where it happened. */
static void on_unhandled(int number, siginfo_t *info, void *context) {
    (void)context;
    if (!is_sent(info)) report_fault(number, info);
    signal(number, SIG_DFL);
    if (is_sent(info)) raise(number);
}

static void on_memory_fault(int number, siginfo_t *info, void *context) {
    bool unhandled = host_action.sa_handler == SIG_DFL || host_action.sa_handler == SIG_IGN;
    if (!is_sent(info))
        claim_fault(info->si_addr, unhandled ? weft__interrupted_stack(context) : NULL);
    if (host_action.sa_handler == SIG_IGN && is_sent(info)) return;
    if (unhandled)
        on_unhandled(number, info, context);
    else if (host_action.sa_flags & SA_SIGINFO)
        host_action.sa_sigaction(number, info, context);
    else
        host_action.sa_handler(number);
}

/* The host's mask and flags stay, so that its handler runs as it asked to. */
static void install(int number, struct sigaction action, void (*fn)(int, siginfo_t *, void *)) {
    action.sa_sigaction = fn;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(number, &action, NULL);
}

void weft__crash_watch_faults(void (*claim)(const char *address, const char *stack_pointer),
                              bool (*identify)(weft__culprit *culprit)) {
    claim_fault = claim;
    identify_culprit = identify;
    sigaction(SIGSEGV, NULL, &host_action);
    install(SIGSEGV, host_action, on_memory_fault);
    for (size_t index = 0; index < sizeof others / sizeof *others; index++) {
        struct sigaction before;
        sigaction(others[index], NULL, &before);
        if (before.sa_handler == SIG_DFL) install(others[index], before, on_unhandled);
    }
}

void weft__crash_allow_faults(sigset_t *mask) {
    sigdelset(mask, SIGSEGV);
    for (size_t index = 0; index < sizeof others / sizeof *others; index++)
        sigdelset(mask, others[index]);
}
