/* Signal masks, and the handlers of faults. Weft takes SIGSEGV and passes on what is not its own.
 * It takes the other faults only if the host has no handler for them. */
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

static sigset_t signals_of_writes(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    return set;
}

sigset_t weft__signals_block_of_writes(void) {
    sigset_t set = signals_of_writes(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    return before;
}

void weft__signals_discard_of_writes(void) {
    sigset_t set = signals_of_writes();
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

static weft__fault_handlers watchers;
static struct sigaction host_action; /* for SIGSEGV */

/* As by kill, rather than by an instruction. */
static bool is_sent(const siginfo_t *info) { return info->si_code <= 0; }

/* Returning repeats a fault, so a debugger or a core file shows it where it happened. */
static void on_unhandled(int number, siginfo_t *info, void *context) {
    if (!is_sent(info))
        watchers.report(sigabbrev_np(number), info->si_addr, weft__frame_interrupted(context));
    signal(number, SIG_DFL);
    if (is_sent(info)) raise(number);
}

static void on_memory_fault(int number, siginfo_t *info, void *context) {
    bool is_handled = has_handler(&host_action);
    if (!is_sent(info))
        watchers.claim(info->si_addr, is_handled ? NULL : weft__interrupted_stack(context));
    if (is_handled)
        weft__signal_call(&host_action, number, info, context);
    else if (host_action.sa_handler == SIG_DFL || !is_sent(info))
        on_unhandled(number, info, context);
}

/* The host's mask and flags stay, so that its handler runs as it asked to. */
static void install(int number, struct sigaction action, void (*fn)(int, siginfo_t *, void *)) {
    action.sa_sigaction = fn;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(number, &action, NULL);
}

void weft__os_watch_faults(weft__fault_handlers handlers) {
    watchers = handlers;
    sigaction(SIGSEGV, NULL, &host_action);
    install(SIGSEGV, host_action, on_memory_fault);
    for (size_t index = 0; index < sizeof other_faults / sizeof *other_faults; index++) {
        struct sigaction before;
        sigaction(other_faults[index], NULL, &before);
        if (before.sa_handler == SIG_DFL) install(other_faults[index], before, on_unhandled);
    }
}
