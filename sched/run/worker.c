/* The pool of workers: starting them, unmasking them, and ending those that stay idle. A worker's
 * index is its slot in the `workers` array. */
#include "sched/run/worker.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/lock.h"
#include "sched/run/attach.h"
#include "sched/run/call.h"
#include "sched/run/mailbox.h"
#include "sched/run/service.h"
#include "sched/run/task_hooks.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <errno.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

weft__setting weft__max_threads = {"max_threads",      WEFT__SETTING_COUNT, 2,
                                   WEFT__MOST_WORKERS, .live = true,        .value = 4096};

typedef struct worker_slot {
    weft__os_thread handle;
    weft__thread *_Atomic thread; /* NULL if no worker has the slot */
} worker_slot;

static weft__lock lock;
static worker_slot *_Atomic workers;
static _Atomic int count, locked;
static _Atomic uint32_t living; /* a futex: workers that have not exited, dismissed ones included */
static int slots_used;          /* under the lock: no higher slot has been used */
static _Atomic int kept;        /* changes under the lock; see weft__workers_keep */
static _Atomic int first_count; /* how many the scheduler started with */

static weft__spin traits_lock;
/* Under traits_lock: what a worker takes on when it is unmasked. */
static weft__os_thread_traits host_traits;

void weft__workers_inherit_from_caller(void) {
    weft__thread *thread = weft__thread_self();
    if (thread && thread->worker.is_masked) return;
    weft__os_thread_traits traits = weft__os_thread_get_traits();
    weft__critical_lock(thread, &traits_lock);
    host_traits = traits;
    weft__critical_unlock(thread, &traits_lock);
}

static void apply_traits(const weft__os_thread_traits *traits) {
    weft__os_thread_set_traits(traits);
    weft__interrupt_unblock();
}

void weft__worker_unmask(weft__thread *worker) {
    weft__critical_lock(worker, &traits_lock);
    weft__os_thread_traits traits = host_traits;
    weft__critical_unlock(worker, &traits_lock);
    apply_traits(&traits);
    weft__topology_bind(worker->worker.index, first_count);
    worker->worker.is_masked = false;
}

typedef struct startup {
    _Atomic uint32_t is_done; /* a futex */
    int index, error;
} startup;

static void count_exit(void *round);
static weft__exit_hook exit_hook = {count_exit};
static char first_round, second_round;

/* A worker counts as gone only after the host's thread-exit destructors have run. Those of the
 * first round run in any order, so this asks for a second round. */
static void count_exit(void *round) {
    if (round == &first_round && weft__exit_hook_arm(&exit_hook, &second_round)) return;
    if (--living == 0) weft__futex_wake(&living, 1);
}

static void worker_main(void *arg) {
    startup *report = arg;
    report->error = weft__thread_attach(WEFT__TASK_WORKER);
    weft__thread *worker = weft__thread_self();
    if (worker) {
        living++;
        worker->worker.is_masked = true;
        worker->worker.index = report->index;
        workers[report->index].thread = worker;
        weft__mailbox_open(worker);
        weft__core_expect_worker(worker);
    }
    report->is_done = true;
    weft__futex_wake(&report->is_done, 1);
    if (!worker) return;
    weft__worker_hooks_start(worker);
    weft__run_worker(worker);
    weft__mailbox_close(worker);
    weft__subsystems_mark_thread_exiting();
    weft__worker_hooks_end(worker);
    weft__thread_detach(worker);
    if (!weft__exit_hook_arm(&exit_hook, &first_round)) count_exit(NULL);
}

static void await_startup(void *arg) {
    startup *report = arg;
    while (!report->is_done) weft__futex_wait(&report->is_done, false, WEFT_FOREVER);
}

static void await_end(void *worker) { weft__os_thread_join(((worker_slot *)worker)->handle); }

static void join(worker_slot *worker) {
    weft__run_safe(await_end, worker);
    worker->thread = NULL;
}

static int free_slot(void) {
    int index = count == slots_used ? slots_used : 0;
    while (workers[index].thread) index++;
    if (index == slots_used) slots_used++;
    return index;
}

static int add(void) {
    if (count == WEFT__MOST_WORKERS) return EAGAIN;
    startup report = {.index = free_slot()};
    worker_slot *worker = &workers[report.index];
    int error = weft__os_thread_start(&worker->handle, worker_main, &report,
                                      (weft__os_thread_options){"weft worker"});
    if (!error) weft__run_safe(await_startup, &report);
    if (!error && report.error) {
        join(worker);
        error = ENOMEM;
    }
    if (!error) count++;
    return error;
}

int weft__workers_limit(void) {
    int most = (int)weft__max_threads.value,
        cores = weft__cores() > first_count ? weft__cores() : first_count;
    return most > cores ? most : cores + 1;
}

static int grow_to(int wanted) {
    int error = wanted > weft__workers_limit() ? EAGAIN : 0;
    weft__lock_acquire(&lock);
    while (!error && count < wanted) error = add();
    weft__lock_release(&lock);
    if (count > kept) weft__service_ask(WEFT__PENDING_DISMISS);
    return error;
}

void weft__workers_keep(int wanted) {
    weft__lock_acquire(&lock);
    if (wanted > kept) kept = wanted;
    weft__lock_release(&lock);
}

/* `count` is decremented before `locked` is read, and weft__workers_lock_one does the opposite. So
 * either this keeps the worker, or the task that is pinning itself starts another.
 *
 * The thread is detached, not joined. The host's hooks and destructors run as it exits, and may
 * wait for a lock whose holder needs the service thread. */
static bool dismiss(worker_slot *worker) {
    bool ends = --count > locked && weft__core_dismiss_if_unused(worker->thread);
    if (ends) {
        worker->thread = NULL;
        weft__os_thread_detach(worker->handle);
    } else {
        count++;
    }
    return ends;
}

bool weft__workers_have_surplus(void) { return count > kept; }

int weft__workers_dismiss_some(int from) {
    enum { AT_ONCE = 8 };
    if (!weft__lock_try(&lock)) return from; /* its holder may be waiting for a new thread */
    int index = from;
    for (int done = 0; index < slots_used && done < AT_ONCE; index++) {
        worker_slot *worker = &workers[index];
        done += worker->thread && index >= kept && dismiss(worker);
    }
    if (index >= slots_used) index = 0;
    weft__lock_release(&lock);
    return index;
}

/* `count` is read under the lock, because a dismissal lowers it for a moment. */
int weft__workers_add(void) {
    weft__lock_acquire(&lock);
    int error = count < weft__workers_limit() ? add() : EAGAIN;
    weft__lock_release(&lock);
    if (count > kept) weft__service_ask(WEFT__PENDING_DISMISS);
    return error;
}

int weft__workers_lock_one(bool no_error) {
    int wanted = atomic_fetch_add(&locked, 1) + 2;
    int error = count < wanted ? grow_to(wanted) : 0;
    if (!error) return 0;
    locked--;
    if (no_error) return WEFT_ENOMEM;
    return weft_fail(WEFT_ENOMEM, "no thread is left: %d are pinned or blocking, and %s",
                     wanted - 2,
                     wanted > weft__workers_limit() ? "max_threads allows no more"
                                                    : "the system refuses another");
}

void weft__workers_unlock_one(void) {
    weft__check(locked > 0);
    locked--;
}

static void close_cores(bool closed) {
    weft__thread *thread = weft__critical_begin_any();
    weft__cores_close(closed);
    weft__critical_end_any(thread);
}

int weft__workers_start(int wanted) {
    if (!workers) workers = weft__pages_map(WEFT__MOST_WORKERS * sizeof *workers);
    weft__workers_inherit_from_caller();
    kept = first_count = wanted;
    close_cores(false);
    int error = workers ? grow_to(wanted) : ENOMEM;
    if (!error) return 0;
    if (error == EDEADLK)
        return weft_fail(WEFT_EBUSY, "no worker can start while this thread is in a DllMain");
    return weft_fail(WEFT_ENOMEM,
                     "cannot start worker thread %d of %d: %s; lower the threads setting, or raise "
                     "ulimit -u, -v or -d",
                     count + 1, wanted, strerror(error));
}

static void await_dismissed(void *unused) {
    (void)unused;
    for (uint32_t left; (left = living) > 0;) weft__futex_wait(&living, left, WEFT_FOREVER);
}

void weft__workers_stop(void) {
    close_cores(true);
    while (slots_used > 0) {
        worker_slot *worker = &workers[--slots_used];
        if (worker->thread) join(worker);
    }
    weft__run_safe(await_dismissed, NULL);
    count = 0;
}

int weft__workers_locked(void) { return locked; }
int weft__workers_count(void) { return count; }
weft__thread *weft__worker(int index) { return workers[index].thread; }

/* If a finalizer calls fork() on a masked worker, the child must not go on with every signal
 * blocked. */
static void forget_workers(void) {
    weft__spin_unlock(&traits_lock);
    weft__thread *thread = weft__thread_self();
    if (thread && thread->worker.is_masked) {
        apply_traits(&host_traits);
        thread->worker.is_masked = false;
    }
    while (slots_used > 0) workers[--slots_used] = (worker_slot){0};
    count = locked = 0;
    living = 0;
}

WEFT__ATFORK(.lock = &lock, .child = forget_workers)
