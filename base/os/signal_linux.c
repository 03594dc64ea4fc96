/* Signal masks, and fault.h on Linux. Weft always handles SIGSEGV, and chains to the host's earlier
 * handler for faults that are not Weft's. It handles the other fault signals only if their action
 * is the default. */
#include "base/os/signal_linux.h"
#include "base/os/fault.h"
#include "base/os/registers.h"
#include <stdbool.h>
#include <string.h>

static const int other_faults[] = {SIGBUS, SIGILL, SIGFPE};

void weft__signals_allow_faults(sigset_t *mask) {
    sigdelset(mask, SIGSEGV);
    for (size_t index = 0; index < sizeof other_faults / sizeof *other_faults; index++)
        sigdelset(mask, other_faults[index]);
}

static sigset_t write_error_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    return set;
}

sigset_t weft__signals_block_write_errors(void) {
    sigset_t set = write_error_signals(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    return before;
}

void weft__signals_discard_write_errors(void) {
    sigset_t set = write_error_signals();
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) > 0) continue;
}

void weft__signal_unblock(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

void weft__signal_call(const struct sigaction *action, int number, siginfo_t *info, void *context) {
    if (!has_handler(action)) return;
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

/* ---- Faults. ---- */

static weft__fault_handlers fault_handlers;
static struct sigaction host_action; /* for SIGSEGV */

/* Whether the signal came from kill or the like, and not from a faulting instruction. */
static bool is_sent(const siginfo_t *info) { return info->si_code <= 0; }

static const char *name_of_fault(int number) {
    return number == SIGSEGV  ? "SIGSEGV"
           : number == SIGBUS ? "SIGBUS"
           : number == SIGILL ? "SIGILL"
                              : "SIGFPE";
}

/* Restores the default action. On return the instruction faults again, so a debugger or a core file
 * shows the fault where it happened. */
static void on_unhandled(int number, siginfo_t *info, void *context) {
    if (!is_sent(info))
        fault_handlers.report(name_of_fault(number), info->si_addr,
                              weft__frame_interrupted(context));
    signal(number, SIG_DFL);
    if (is_sent(info)) raise(number);
}

static void on_memory_fault(int number, siginfo_t *info, void *context) {
    bool is_handled = has_handler(&host_action);
    if (!is_sent(info))
        fault_handlers.claim(info->si_addr, is_handled ? NULL : weft__interrupted_stack(context));
    if (is_handled)
        weft__signal_call(&host_action, number, info, context);
    else if (host_action.sa_handler == SIG_DFL || !is_sent(info))
        on_unhandled(number, info, context);
}

/* Keeps the mask and flags of the host's action, so that the host's handler runs as it asked to. */
static void install(int number, struct sigaction action, void (*fn)(int, siginfo_t *, void *)) {
    action.sa_sigaction = fn;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(number, &action, NULL);
}

void weft__os_watch_faults(weft__fault_handlers handlers) {
    fault_handlers = handlers;
    sigaction(SIGSEGV, NULL, &host_action);
    install(SIGSEGV, host_action, on_memory_fault);
    for (size_t index = 0; index < sizeof other_faults / sizeof *other_faults; index++) {
        struct sigaction before;
        sigaction(other_faults[index], NULL, &before);
        if (before.sa_handler == SIG_DFL) install(other_faults[index], before, on_unhandled);
    }
}

/* ---- Aborts. ---- */

static void (*_Atomic before_abort)(void);

static void on_abort(int number, siginfo_t *info, void *context) {
    (void)info, (void)context;
    before_abort();
    signal(number, SIG_DFL);
    raise(number);
}

void weft__os_watch_aborts(void (*fn)(void)) {
    before_abort = fn;
    struct sigaction before;
    sigaction(SIGABRT, NULL, &before);
    if (before.sa_handler == SIG_DFL) install(SIGABRT, before, on_abort);
}
