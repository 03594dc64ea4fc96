/* The stop signal on Linux. SIGURG is the default because it is ignored unless handled, does not
 * queue up, and passes through debuggers. */
#include "sched/thread/interrupt_linux.h"
#include "base/os/libc_linux.h"
#include "base/os/module.h"
#include "base/os/pages_linux.h"
#include "base/os/race.h"
#include "base/os/registers.h"
#include "base/os/signal_linux.h"
#include "base/util/valgrind.h"
#include "sched/thread/late_signal_linux.h"
#include "sched/thread/world.h"
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ENOUGH_TO_HELP = 64 << 10 }; /* free bytes of the signal stack that marking needs */

static const weft__setting_word names[] = {{"SIGURG", SIGURG},
                                           {"SIGUSR1", SIGUSR1},
                                           {"SIGUSR2", SIGUSR2},
                                           {"SIGPWR", SIGPWR},
                                           {"SIGXCPU", SIGXCPU},
                                           {"off", 0},
                                           {0}};
/* A number, instead of a name, must be that of a real-time signal. */
weft__setting weft__stop_signal = {"stop_signal", WEFT__SETTING_COUNT, WEFT__LOWEST_FREE_SIGNAL, 64,
                                   names,         .value = SIGURG};

/* The signal actions that Weft's handler has replaced: first the host's, and then those of
 * libraries that took the signal later. Entries are only appended, by the thread that installs the
 * handler. */
enum { MOST_DISPLACED = 16 };
static struct displaced {
    struct sigaction action;
    const void *library; /* the one that contains the handler, or NULL */
} displaced[MOST_DISPLACED];
static _Atomic int displaced_count;

/* The lowest address of the kernel's signal frame, above the handler's own frames, which may show
 * stale pointers. A handler that chains to Weft's, as ThreadSanitizer's does, may pass a copy of
 * the context that lies elsewhere. */
static char *signal_frame(const ucontext_t *context, char *here) {
    return (uintptr_t)context - (uintptr_t)here < WEFT__SIGNAL_STACK ? (char *)context : here;
}

static void answer_in_place(weft__thread *thread, void *context) {
    weft__saved saved = thread->world.saved;
    saved.stack_pointer = signal_frame(context, saved.stack_pointer);
    saved.interrupted = true;
    weft__world_answer(thread, &saved, true);
}

/* Stops the interrupted thread. The kernel has saved every register, vector ones included, on the
 * stack above this handler. There are three cases: the handler runs on the interrupted stack, on
 * the signal stack, or on the signal stack below another handler. */
static void answer(weft__thread *thread, const ucontext_t *context) {
    char *low = context->uc_stack.ss_sp, *high = low + context->uc_stack.ss_size;
    char *here = weft__cpu_stack_pointer(), *interrupted = weft__interrupted_stack(context);
    if (here < low || here >= high) {
        weft__world_save(thread, answer_in_place, (void *)context);
    } else if (interrupted < low || interrupted >= high) {
        weft__saved saved = {interrupted, signal_frame(context, here), high, true};
        weft__world_answer(thread, &saved, here - low >= ENOUGH_TO_HELP);
    } else if (!thread->task->host.followed) {
        /* The signal has interrupted a handler of the host's. The thread must stop even so, because
         * such a handler may wait for other threads, as Julia's does. The task's stack pointer is
         * unknown, so its whole stack is scanned, which is impossible after weft_stack_follow. The
         * thread does not help to mark, because the host's handler may have blocked a fault signal
         * that marking needs. */
        weft__world_answer(thread, &(weft__saved){NULL, signal_frame(context, here), high, true},
                           false);
    }
}

static const void *library_of(const struct sigaction *action) {
    return weft__module_at((const void *)action->sa_handler);
}

static bool is_unloaded(const struct displaced *each) {
    return each->library != library_of(&each->action);
}

/* The innermost call of a displaced handler on this thread. The record is stale if that handler has
 * left by longjmp, so it is trusted only for the same siginfo_t and from a deeper frame. */
static _Thread_local struct forwarding {
    const siginfo_t *info;
    const char *frame;
    int index;
} forwarding;

/* Passes a signal that Weft did not send to the most recently displaced handler. That handler may
 * chain back to Weft's, which it had itself displaced. The signal then goes to the next older
 * entry, so the chain never loops. */
static void forward(int number, siginfo_t *info, void *context) {
    struct forwarding outer = forwarding;
    const char *frame = __builtin_frame_address(0);
    bool came_back = outer.info == info && frame < outer.frame;
    int index = (came_back ? outer.index : displaced_count) - 1;
    while (index >= 0 && is_unloaded(&displaced[index])) index--;
    if (index < 0) return;
    forwarding = (struct forwarding){info, frame, index};
    weft__signal_call(&displaced[index].action, number, info, context);
    forwarding = outer;
}

static void (*observer)(weft__thread *thread, const void *context);

void weft__interrupt_observe(void (*fn)(weft__thread *thread, const void *context)) {
    observer = fn;
}

static void on_signal(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    weft__thread *thread = weft__thread_self();
    if (thread && observer) observer(thread, context);
    if (thread && weft__world_wants(thread)) answer(thread, context);
    errno = saved_errno;
    bool is_ours = info->si_code == SI_QUEUE && info->si_value.sival_ptr == displaced;
    if (!is_ours) forward(number, info, context);
}

/* A library that takes the signal again and again is listed once. */
static void note_displaced(const struct sigaction *action) {
    int count = displaced_count;
    if (count == MOST_DISPLACED) return;
    if (count > 0 && displaced[count - 1].action.sa_handler == action->sa_handler) return;
    displaced[count] = (struct displaced){*action, library_of(action)};
    displaced_count = count + 1;
}

/* A thread that is interrupted inside a cancellation point, such as sleep, can be canceled at any
 * instruction, and must not exit while it counts as stopped. So the handler blocks the C library's
 * cancellation signal. sigaddset refuses that signal, so the bit is set directly. */
static void block_pthread_cancel(sigset_t *mask) {
    uint64_t bits;
    memcpy(&bits, mask, sizeof bits);
    bits |= UINT64_C(1) << (weft__libc_cancel_signal - 1);
    memcpy(mask, &bits, sizeof bits);
}

void weft__interrupt_install(void) {
    int number = (int)weft__stop_signal.value;
    struct sigaction present;
    if (!number || sigaction(number, NULL, &present) != 0) return;
    if (present.sa_sigaction != on_signal) note_displaced(&present);
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* Valgrind loses track of a thread's stack after a wait on the alternate one. */
    if (weft__on_valgrind()) action.sa_flags &= ~SA_ONSTACK;
    /* No handler of the host's may run on a stopped thread, except for a fault. */
    sigfillset(&action.sa_mask);
    block_pthread_cancel(&action.sa_mask);
    weft__signals_allow_faults(&action.sa_mask);
    sigaction(number, &action, NULL);
    if (weft__finds_races()) weft__late_signal_bypass(number, on_signal);
}

bool weft__interrupt_restarts_calls(void) {
    int number = (int)weft__stop_signal.value;
    struct sigaction present;
    return number && sigaction(number, NULL, &present) == 0 && present.sa_sigaction == on_signal &&
           (present.sa_flags & SA_RESTART);
}

void weft__interrupt_unblock(void) {
    if (weft__stop_signal.value) weft__signal_unblock((int)weft__stop_signal.value);
}

/* The host's handlers run on the signal stack too, so it has a guard as wide as a task's. */
static char *map_signal_stack(void) {
    size_t size = WEFT__WIDE_GUARD + WEFT__SIGNAL_STACK;
    char *guard = weft__pages_map_sparse(size);
    if (guard && weft__pages_guard(guard, WEFT__WIDE_GUARD)) return guard + WEFT__WIDE_GUARD;
    if (guard) weft__pages_unmap(guard, size);
    return NULL;
}

bool weft__interrupt_attach(weft__thread *thread) {
    weft__thread_signal_stacks *stacks = &thread->signal_stacks;
    stack_t hosts;
    static_assert(sizeof hosts == sizeof stacks->hosts, "the record holds a stack_t");
    sigaltstack(NULL, &hosts);
    memcpy(stacks->hosts, &hosts, sizeof hosts);
    if (hosts.ss_size < WEFT__SIGNAL_STACK) {
        if (!stacks->own) stacks->own = map_signal_stack();
        if (!stacks->own) return false;
        sigaltstack(&(stack_t){.ss_sp = stacks->own, .ss_size = WEFT__SIGNAL_STACK}, NULL);
    }
    weft__interrupt_unblock();
    return true;
}

void weft__interrupt_detach(weft__thread *thread) {
    stack_t now, hosts;
    sigaltstack(NULL, &now);
    memcpy(&hosts, thread->signal_stacks.hosts, sizeof hosts);
    if (now.ss_sp && now.ss_sp == thread->signal_stacks.own) sigaltstack(&hosts, NULL);
    /* A plain thread may attach again at its next callback, but a burst of workers has ended. */
    if (!thread->is_worker || !thread->signal_stacks.own) return;
    weft__pages_unmap(thread->signal_stacks.own - WEFT__WIDE_GUARD,
                      WEFT__WIDE_GUARD + WEFT__SIGNAL_STACK);
    thread->signal_stacks.own = NULL;
}

/* This is pthread_sigqueue, which musl lacks. */
void weft__interrupt_send(weft__thread *thread) {
    siginfo_t info = {.si_signo = (int)weft__stop_signal.value, .si_code = SI_QUEUE};
    info.si_pid = getpid();
    info.si_value.sival_ptr = displaced;
    int saved_errno = errno;
    syscall(SYS_rt_tgsigqueueinfo, info.si_pid, thread->os.id, info.si_signo, &info);
    errno = saved_errno;
}

void weft__interrupts_end(void) {}
