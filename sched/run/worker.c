/* Starting and ending workers. */
#include "sched/run/worker.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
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

typedef struct record {
    weft__os_thread handle;
    weft__thread *_Atomic thread; /* NULL if no worker has the place */
    bool is_ending;               /* under the lock: its last one is dismissed, and not joined */
} record;

static weft__lock adding;
static record *_Atomic workers;
static _Atomic int count, tied, ending;
static int places;       /* under the lock: none beyond these has been used */
static _Atomic int kept; /* changes under it: the first that many never end for being idle */
static int first_count;  /* how many the scheduler started with */

static weft__spin traits_lock;
static weft__os_thread_traits
    host_traits; /* under that: what a worker takes on as it is revealed */

void weft__workers_inherit_from_caller(void) {
    weft__thread *thread = weft__thread_self();
    if (thread && thread->worker.is_hidden) return;
    weft__os_thread_traits traits = weft__os_thread_get_traits();
    weft__critical_lock(thread, &traits_lock);
    host_traits = traits;
    weft__critical_unlock(thread, &traits_lock);
}

static void take_on(const weft__os_thread_traits *traits) {
    weft__os_thread_set_traits(traits);
    weft__interrupt_unblock();
}

void weft__worker_reveal(weft__thread *worker) {
    weft__critical_lock(worker, &traits_lock);
    weft__os_thread_traits traits = host_traits;
    weft__critical_unlock(worker, &traits_lock);
    take_on(&traits);
    weft__topology_bind(worker->worker.index, first_count);
    worker->worker.is_hidden = false;
}

typedef struct birth {
    _Atomic uint32_t is_done; /* a futex */
    int index, error;
} birth;

static void live(void *arg) {
    birth *report = arg;
    report->error = weft__thread_attach(WEFT__TASK_WORKER);
    weft__thread *worker = weft__thread_self();
    if (worker) {
        worker->worker.is_hidden = true;
        worker->worker.index = report->index;
        workers[report->index].thread = worker;
        weft__mailbox_open(worker);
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
}

static void await_birth(void *arg) {
    birth *report = arg;
    while (!report->is_done) weft__futex_wait(&report->is_done, false, WEFT_FOREVER);
}

static void await_end(void *worker) { weft__os_thread_join(((record *)worker)->handle); }

static void bury(record *worker) {
    weft__run_safe(await_end, worker);
    worker->thread = NULL;
    worker->is_ending = false;
}

static int empty_place(void) {
    int index = count + ending == places ? places : 0;
    while (workers[index].thread || workers[index].is_ending) index++;
    if (index == places) places++;
    return index;
}

static int add(void) {
    if (count + ending == WEFT__MOST_WORKERS) return EAGAIN;
    birth report = {.index = empty_place()};
    record *worker = &workers[report.index];
    int error = weft__os_thread_start(&worker->handle, live, &report,
                                      (weft__os_thread_options){"weft worker"});
    if (!error) weft__run_safe(await_birth, &report);
    if (!error && report.error) {
        bury(worker);
        error = ENOMEM;
    }
    if (!error) count++;
    return error;
}

/* The limit gives way to a larger "threads". */
static int limit(void) {
    int most = (int)weft__max_threads.value,
        cores = weft__cores() > first_count ? weft__cores() : first_count;
    return most > cores ? most : cores + 1;
}

static int grow_to(int wanted) {
    int error = wanted > limit() ? EAGAIN : 0;
    weft__lock_acquire(&adding);
    while (!error && count < wanted) error = add();
    weft__lock_release(&adding);
    if (count > kept) weft__service_ask(WEFT__PENDING_DISMISS);
    return error;
}

void weft__workers_keep(int wanted) {
    weft__lock_acquire(&adding);
    if (wanted > kept) kept = wanted;
    weft__lock_release(&adding);
}

/* It is uncounted first: so either a task that ties its worker sees that and adds one, or this sees
 * the tie. */
static bool dismiss(record *worker) {
    bool ends = --count > tied && weft__core_dismiss_if_unused(worker->thread);
    if (ends) {
        worker->thread = NULL;
        worker->is_ending = true;
        ending++;
    } else {
        count++;
    }
    return ends;
}

/* The host's hooks and destructors run as a worker ends, and may want a lock whose holder needs the
 * service. So the service never waits for that. */
static bool bury_if_ended(record *worker) {
    if (!worker->is_ending || !weft__os_thread_try_join(worker->handle)) return false;
    worker->is_ending = false;
    ending--;
    return true;
}

bool weft__workers_are_many(void) { return count > kept || ending > 0; }

int weft__workers_dismiss_some(int from) {
    enum { AT_ONCE = 8 };
    weft__lock_acquire(&adding);
    int index = from;
    for (int done = 0; index < places && done < AT_ONCE; index++) {
        record *worker = &workers[index];
        done += worker->thread ? index >= kept && dismiss(worker) : bury_if_ended(worker);
    }
    if (index >= places) index = 0;
    weft__lock_release(&adding);
    return index;
}

int weft__workers_add(void) { return grow_to(count + 1); }

int weft__workers_lock_one(bool quietly) {
    int wanted = atomic_fetch_add(&tied, 1) + 2;
    int error = count < wanted ? grow_to(wanted) : 0;
    if (!error) return 0;
    tied--;
    if (quietly) return WEFT_ENOMEM;
    return weft_fail(
        WEFT_ENOMEM, "no thread is left: %d are pinned or blocking, and %s", wanted - 2,
        wanted > limit() ? "max_threads allows no more" : "the system refuses another");
}

void weft__workers_unlock_one(void) { tied--; }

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
    return weft_fail(WEFT_ENOMEM,
                     "cannot start worker thread %d of %d: %s; lower the threads setting, or raise "
                     "ulimit -u or ulimit -v",
                     count + 1, wanted, strerror(error));
}

void weft__workers_stop(void) {
    close_cores(true);
    while (places > 0) {
        record *worker = &workers[--places];
        if (worker->thread || worker->is_ending) bury(worker);
    }
    count = ending = 0;
}

int weft__workers_count(void) { return count; }
weft__thread *weft__worker(int index) { return workers[index].thread; }

/* A child that a finalizer has forked must not go on with every signal blocked. */
static void forget_workers(void) {
    weft__spin_unlock(&traits_lock);
    weft__thread *thread = weft__thread_self();
    if (thread && thread->worker.is_hidden) {
        take_on(&host_traits);
        thread->worker.is_hidden = false;
    }
    while (places > 0) workers[--places] = (record){0};
    count = tied = ending = 0;
}

WEFT__ATFORK(.lock = &adding, .child = forget_workers)
