/* The stop signal on Linux. SIGURG is the default because it is ignored unless handled, does not
 * queue up, and passes through debuggers. */
#include "base/crash.h"
#include "base/interrupted.h"
#include "base/pages.h"
#include "sched/pose.h"
#include "sched/signal.h"
#include "sched/world.h"
#include <errno.h>

/* The kernel's frame may take 11 KiB, and a stopped thread marks on this stack. */
enum { STACK_SIZE = 128 << 10, ENOUGH_TO_HELP = 64 << 10 };

static const weft__setting_word names[] = {{"SIGURG", SIGURG},
                                           {"SIGUSR1", SIGUSR1},
                                           {"SIGUSR2", SIGUSR2},
                                           {"SIGPWR", SIGPWR},
                                           {"SIGXCPU", SIGXCPU},
                                           {"off", 0},
                                           {0}};
/* As numbers it takes the real-time signals. */
weft__setting weft__stop_signal = {"stop_signal", WEFT__SETTING_COUNT, 34, 64,
                                   names,         .value = SIGURG};

static struct sigaction host_action;

static void answer_in_place(weft__thread *thread, void *unused) {
    (void)unused;
    weft__saved saved = thread->saved;
    saved.interrupted = true;
    weft__world_answer(thread, &saved, true);
}

/* The kernel has put every register, vector ones included, on the stack above this handler. */
static void answer(weft__thread *thread, const ucontext_t *context) {
    char *low = context->uc_stack.ss_sp, *high = low + context->uc_stack.ss_size;
    char *here = weft__cpu_stack_pointer(), *interrupted = weft__interrupted_stack(context);
    if (here < low || here >= high) {
        weft__world_save(thread, answer_in_place, NULL);
    } else if (interrupted < low || interrupted >= high) {
        weft__saved saved = {interrupted, here, high, true};
        weft__world_answer(thread, &saved, here - low >= ENOUGH_TO_HELP);
    } else if (!thread->task->followed) {
        /* It is in a handler of the host's, and Julia's waits there for other threads. Its stack
         * pointer is not known, so whole stacks are scanned, which a followed one cannot be. It
         * does not mark, since that handler may have blocked a fault that marking needs. */
        weft__world_answer(thread, &(weft__saved){NULL, here, high, true}, false);
    }
}

static void on_signal(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    weft__thread *thread = weft__thread_self();
    if (thread) weft__pose_answer(thread, context);
    if (thread && weft__world_wants(thread)) answer(thread, context);
    errno = saved_errno;

    bool ours = info->si_code == SI_QUEUE && info->si_value.sival_ptr == &host_action;
    if (ours || host_action.sa_handler == SIG_DFL || host_action.sa_handler == SIG_IGN) return;
    if (host_action.sa_flags & SA_SIGINFO)
        host_action.sa_sigaction(number, info, context);
    else
        host_action.sa_handler(number);
}

void weft__signal_install(void) {
    if (!weft__stop_signal.value) return;
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* No handler of the host may run on a stopped thread, unless it faults. */
    sigfillset(&action.sa_mask);
    weft__crash_allow_faults(&action.sa_mask);
    sigaction((int)weft__stop_signal.value, NULL, &host_action);
    sigaction((int)weft__stop_signal.value, &action, NULL);
}

bool weft__signal_attach(weft__thread *thread) {
    sigaltstack(NULL, &thread->host_signal_stack);
    if (thread->host_signal_stack.ss_size < STACK_SIZE) {
        if (!thread->signal_stack) thread->signal_stack = weft__pages_map_sparse(STACK_SIZE);
        if (!thread->signal_stack) return false;
        sigaltstack(&(stack_t){.ss_sp = thread->signal_stack, .ss_size = STACK_SIZE}, NULL);
    }
    if (weft__stop_signal.value) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, (int)weft__stop_signal.value);
        pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    }
    return true;
}

void weft__signal_detach(weft__thread *thread) {
    stack_t now;
    sigaltstack(NULL, &now);
    if (now.ss_sp && now.ss_sp == thread->signal_stack)
        sigaltstack(&thread->host_signal_stack, NULL);
}

void weft__signal_send(weft__thread *thread) {
    pthread_sigqueue(thread->handle, (int)weft__stop_signal.value,
                     (union sigval){.sival_ptr = &host_action});
}
