/* Threads on Linux. */
#include "atomics/futex.h"
#include "base/os/chaos.h"
#include "base/os/libc_linux.h"
#include "base/os/proc_linux.h"
#include "base/os/race.h"
#include "base/os/signal_linux.h"
#include "base/os/thread.h"
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* ---- Weft's own threads. ---- */

/* How many of Weft's threads have started, and how many have returned from their function. */
static _Atomic long started, ended;

/* Lives on the creator's stack. The creator waits until the new thread has named itself, copied
 * this record and set is_taken. */
typedef struct start_call {
    void (*fn)(void *arg);
    void *arg;
    const char *name;
    _Atomic uint32_t is_taken;
} start_call;

static void order_before_shutdown(void *unused) {
    (void)unused;
    weft__race_suspend();
}

/* The destructors of the host's thread-locals are about to run. They must come after the tasks that
 * used those, and before whatever follows a shutdown. Exit hooks run after them. */
static void order_destructors(void) {
    static weft__exit_hook hook = {order_before_shutdown};
    weft__race_acquire(&weft__race_suspended);
    weft__exit_hook_arm(&hook, &hook);
}

static void *run_thread(void *in_creator) {
    start_call *call = in_creator;
    void (*fn)(void *) = call->fn;
    void *arg = call->arg;
    pthread_setname_np(pthread_self(), call->name);
    started++;
    call->is_taken = true;
    weft__futex_wake(&call->is_taken, 1);
    WEFT__RACE_IGNORE;
    /* glibc points only 16 bytes into a thread's table of thread-locals, so Valgrind would report
     * the table as possibly lost. That pointer is in one of the first two words of the thread. */
    char *const *own = __builtin_thread_pointer();
    __attribute__((unused)) volatile uintptr_t tables[] = {(uintptr_t)own[0] - 16,
                                                           (uintptr_t)own[1] - 16};
    fn(arg);
    if (weft__finds_races()) order_destructors();
    ended++;
    return NULL;
}

/* A new thread starts with the signal mask of the thread that creates it. */
int weft__os_thread_start(weft__os_thread *thread, void (*fn)(void *arg), void *arg,
                          weft__os_thread_options options) {
    if (weft__chaos_fails()) return EAGAIN;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (!options.stack_size) options.stack_size = weft__libc_thread_stack;
    if (options.stack_size) pthread_attr_setstacksize(&attributes, options.stack_size);
    sigset_t all, before;
    sigfillset(&all);
    weft__signals_allow_faults(&all);
    start_call call = {fn, arg, options.name};
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create((pthread_t *)thread, &attributes, run_thread, &call);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    while (!error && !call.is_taken) weft__futex_wait(&call.is_taken, false, UINT64_MAX);
    return error;
}

bool weft__os_threads_are_held_up(void) { return false; }

void weft__os_thread_join(weft__os_thread thread) {
    WEFT__DEFER_PTHREAD_CANCEL;
    pthread_join((pthread_t)thread, NULL);
}

void weft__os_thread_detach(weft__os_thread thread) { pthread_detach((pthread_t)thread); }

enum { STAT_STATE = 3, STAT_THREADS = 20, STAT_SIZE = 512 };

/* A stat file reads "ID (NAME) STATE ...", and the name may itself contain brackets. Returns the
 * field with that number, counted from 1 as in proc(5), or "". */
static const char *stat_field(const char *path, int number, char text[STAT_SIZE]) {
    weft__read_kernel_file(path, text, STAT_SIZE);
    const char *space = strrchr(text, ')');
    for (int field = 2; space && field < number; field++) space = strchr(space + 1, ' ');
    return space ? space + 1 : "";
}

/* The kernel's count, or 0 without /proc. It includes the main thread even after that has
 * exited. */
static long count_all_threads(void) {
    char text[STAT_SIZE];
    return strtol(stat_field("/proc/self/stat", STAT_THREADS, text), NULL, 10);
}

weft__host_threads weft__os_host_threads(void) {
    char target[8];
    /* This link becomes unreadable when the main thread exits. */
    if (readlink("/proc/self/exe", target, sizeof target) >= 0) return WEFT__HOST_THREADS_REMAIN;
    long started_before = started, ended_before = ended, all = count_all_threads();
    if (all == 0) return WEFT__HOST_THREADS_UNKNOWN;
    bool is_steady = started == started_before && ended == ended_before;
    return is_steady && all == 1 + started_before - ended_before ? WEFT__HOST_THREADS_ENDED
                                                                 : WEFT__HOST_THREADS_REMAIN;
}

static void reset_counts_in_child(void) {
    started = 0;
    ended = 0;
}

__attribute__((constructor(101))) static void register_atfork_handler(void) {
    pthread_atfork(NULL, NULL, reset_counts_in_child);
}

/* ---- Traits. ---- */

typedef struct linux_traits {
    sigset_t signal_mask; /* never blocks the signals of faults */
    int timer_slack;
} linux_traits;

static_assert(sizeof(linux_traits) == sizeof(weft__os_thread_traits), "the traits fit");

weft__os_thread_traits weft__os_thread_get_traits(void) {
    linux_traits own = {.timer_slack = prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L)};
    pthread_sigmask(SIG_SETMASK, NULL, &own.signal_mask);
    weft__signals_allow_faults(&own.signal_mask);
    weft__os_thread_traits traits;
    memcpy(&traits, &own, sizeof traits);
    return traits;
}

static void set_timer_slack(long nanoseconds) { prctl(PR_SET_TIMERSLACK, nanoseconds, 0L, 0L, 0L); }

/* The kernel's struct sched_attr, which glibc declares only from 2.41 on. */
typedef struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
} scheduling;

/* From Linux 6.12, a thread that wakes preempts one that has asked for a longer slice. Its share of
 * the processor stays the same. 0 asks for the default, and earlier kernels ignore the request. */
static void set_kernel_slice(uint64_t nanoseconds) {
    scheduling own = {sizeof own};
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0 || own.policy != SCHED_OTHER)
        return;
    own.slice = nanoseconds;
    syscall(SYS_sched_setattr, 0, &own, 0);
}

void weft__os_thread_set_traits(const weft__os_thread_traits *traits) {
    /* A write that failed while all signals were blocked has already returned its error. Its signal
     * is still pending, and would end the process once unblocked. */
    weft__signals_discard_write_errors();
    linux_traits wanted;
    memcpy(&wanted, traits, sizeof wanted);
    set_timer_slack(wanted.timer_slack);
    set_kernel_slice(0);
    pthread_sigmask(SIG_SETMASK, &wanted.signal_mask, NULL);
}

void weft__os_thread_wake_promptly(void) {
    enum { SHORT_SLICE_NS = 100000 }; /* below the default, but enough for a wake-up's work */
    set_timer_slack(1);
    set_kernel_slice(SHORT_SLICE_NS);
}

/* ---- Any thread. ---- */

static void *run_call(void *arg) {
    WEFT__RACE_IGNORE;
    const start_call *call = arg;
    call->fn(call->arg);
    return NULL;
}

int weft__os_call_with_stack(void (*fn)(void *arg), void *arg, size_t stack_size) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    start_call call = {fn, arg};
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run_call, &call);
    pthread_attr_destroy(&attributes);
    if (!error) weft__os_thread_join((weft__os_thread)thread);
    return error;
}

int weft__os_thread_id(void) { return gettid(); }
bool weft__os_thread_is_main(void) { return gettid() == getpid(); }

int weft__os_cpu_clock(void) {
    clockid_t clock;
    pthread_getcpuclockid(pthread_self(), &clock);
    return clock;
}

uint64_t weft__os_cpu_time(int clock) {
    struct timespec used;
    if (clock_gettime(clock, &used) != 0) return 0;
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

bool weft__os_thread_prepare_to_inspect(void) {
    return syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) == 0;
}

weft__os_thread_state weft__os_thread_state_of(int id) {
    char path[48], text[STAT_SIZE];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
    char state = *stat_field(path, STAT_STATE, text);
    if (!state) return WEFT__THREAD_STATE_UNKNOWN;
    return state == 'S' || state == 'D' ? WEFT__THREAD_ASLEEP : WEFT__THREAD_RUNNABLE;
}

/* Threads that race here each create a key, and the losers delete theirs. */
bool weft__exit_hook_arm(weft__exit_hook *hook, void *value) {
    if (!hook->key) {
        pthread_key_t made;
        if (pthread_key_create(&made, hook->fn) != 0) return false;
        if (!atomic_compare_exchange_strong(&hook->key, &(unsigned){0}, made + 1))
            pthread_key_delete(made);
    }
    return pthread_setspecific(hook->key - 1, value) == 0;
}

/* Here it is never too late for a hook. */
bool weft__os_after_thread_exit(void (*fn)(int ended_id)) {
    (void)fn;
    return false;
}

int weft__pthread_cancel_defer(void) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

void weft__pthread_cancel_restore(const int *state) { pthread_setcancelstate(*state, NULL); }
