/* Sleepers on Linux. /proc shows which system call a thread is blocked in. After a handler with
 * SA_RESTART, the kernel restarts a futex wait that has no timeout, so the host sees no EINTR.
 *
 * But the thread could wake just before the signal is sent, and be in some other call when it
 * arrives. So holding a sleeper requeues it from its futex to `pen`, where the host's wake-ups do
 * not reach it. No wake-up is lost: a restarted wait compares the futex's value again, and all
 * other waiters that were moved get a spurious wake-up, which every user of a futex must allow for.
 * Calls such as read would restart too, but nothing can hold a thread in those.
 *
 * Opening a file would take a descriptor number from under the host, so the work is done by the
 * prober, a thread with a descriptor table of its own. */
#include "atomics/futex.h"
#include "base/os/proc_linux.h"
#include "sched/thread/interrupt_linux.h"
#include "sched/thread/on_demand.h"
#include "sched/thread/sleeper.h"
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/runtime.h>

static uint32_t pen;
static long requeued, held; /* threads, since the last release */

/* ---- On the prober. ---- */

/* The text is empty on failure. */
static void read_about(int id, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    weft__read_kernel_file(path, text, size);
}

/* The first five words of the file: the number of the system call, and its arguments. */
typedef struct futex_call {
    unsigned long number, address, operation, value, timeout;
} futex_call;

/* Holding a thread also holds the futex's other waiters, so none may be in another process, which
 * would be left waiting if this one died. pthread_join's futex is not marked private, but its value
 * is the id of one of this process's threads. */
static bool is_within_process(const futex_call *call) {
    return (call->operation & FUTEX_PRIVATE_FLAG) ||
           syscall(SYS_tgkill, getpid(), (int)call->value, 0) == 0;
}

static bool is_in_untimed_wait(int id, futex_call *call) {
    char text[256], *at = text;
    read_about(id, "syscall", text, sizeof text);
    unsigned long words[5];
    for (int index = 0; index < 5; index++) words[index] = strtoul(at, &at, 0);
    *call = (futex_call){words[0], words[1], words[2], words[3], words[4]};
    int command = (int)call->operation & FUTEX_CMD_MASK;
    return call->number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           call->timeout == 0 && is_within_process(call);
}

/* A blocked signal would stay pending, and could interrupt a later call such as ppoll. */
static bool takes_stop_signal(int id) {
    static const char KEY[] = "\nSigBlk:";
    char text[4096];
    read_about(id, "status", text, sizeof text);
    const char *line = strstr(text, KEY);
    return line &&
           !(strtoull(line + sizeof KEY - 1, NULL, 16) >> (weft__stop_signal.value - 1) & 1);
}

/* The requeue has moved this thread if the thread was in the wait both before and after it, and did
 * not run in between. The counts catch a thread that a waker had dequeued but not yet woken. */
static bool examine(const weft__thread *thread, bool holds) {
    int id = thread->os.id, clock = thread->os.cpu_clock;
    uint64_t cpu_time = weft__os_cpu_time(clock);
    futex_call call;
    if (!is_in_untimed_wait(id, &call) || !takes_stop_signal(id)) return false;
    if (!holds) return true;
    long moved =
        syscall(SYS_futex, call.address, FUTEX_REQUEUE | (call.operation & FUTEX_PRIVATE_FLAG), 0L,
                (long)INT_MAX, &pen, 0L);
    if (moved < 0) return false;
    requeued += moved;
    return ++held <= requeued && is_in_untimed_wait(id, &call) &&
           weft__os_cpu_time(clock) == cpu_time && thread->os.id == id;
}

static struct {
    const weft__thread *thread;
    bool holds, answer;
    _Atomic uint32_t is_open; /* a futex, which hands the other fields back and forth */
} question;

static void answer_question(void) {
    static _Thread_local bool is_prepared;
    if (!question.is_open) return;
    if (!is_prepared) is_prepared = weft__os_thread_prepare_to_inspect();
    question.answer = is_prepared && examine(question.thread, question.holds);
    question.is_open = false;
    weft__futex_wake(&question.is_open, 1);
}

/* ---- On the caller. ---- */

static weft__on_demand prober = {"weft prober", answer_question};

static bool ask_prober(const weft__thread *thread, bool holds) {
    question.thread = thread;
    question.holds = holds;
    question.is_open = true;
    weft__on_demand_call(&prober);
    while (question.is_open) weft__futex_wait(&question.is_open, true, WEFT_FOREVER);
    return question.answer;
}

bool weft__sleeper_detect(const weft__thread *thread) {
    return weft__interrupt_restarts_calls() && weft__on_demand_start(&prober) &&
           ask_prober(thread, false);
}

bool weft__sleeper_hold(const weft__thread *thread) {
    return prober.is_started && ask_prober(thread, true);
}

void weft__sleepers_release(void) {
    if (requeued > 0) {
        syscall(SYS_futex, &pen, (long)FUTEX_WAKE_PRIVATE, (long)INT_MAX);
        syscall(SYS_futex, &pen, (long)FUTEX_WAKE, (long)INT_MAX);
    }
    requeued = held = 0;
}

void weft__sleepers_end(void) { weft__on_demand_stop(&prober); }

static void forget_prober(void) {
    weft__on_demand_forget(&prober);
    question.is_open = false;
}

WEFT__ATFORK(.child = forget_prober)
