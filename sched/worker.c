/* Workers. The scheduler runs on a worker's own stack, in a critical section that each task ends as
 * it is switched in and begins again as it switches out. */
#include "sched/worker.h"
#include "base/checked.h"
#include "sched/call.h"
#include "sched/core.h"
#include "sched/job.h"
#include "sched/queue.h"
#include "sched/suspend.h"
#include "sched/world.h"
#include <errno.h>
#include <semaphore.h>
#include <string.h>
#include <weft/error.h>

enum { SEARCH_TICKS = 50000, PAUSES_PER_PASS = 16, PASSES_PER_YIELD = 8 };

static pthread_t handles[WEFT__MOST_WORKERS];
static _Atomic int count;
static sigset_t signal_mask;

static void answer_stop(weft__thread *worker) {
    if (weft__unlikely(weft__peek(&worker->state) == WEFT__ASKED)) weft__safepoint(worker);
}

/* Looks for work elsewhere for a short while, as a searcher. */
static weft__work *search(weft__thread *worker) {
    uint64_t start = weft__cpu_ticks();
    for (unsigned pass = 1;; pass++) {
        answer_stop(worker);
        weft__work *work = weft__queue_take(worker);
        if (!work) work = weft__queue_steal(worker);
        if (work) return work;
        if (weft__core_wanted() || weft__cpu_ticks() - start > SEARCH_TICKS) return NULL;
        for (int pause = 0; pause < PAUSES_PER_PASS; pause++) weft__cpu_relax();
        if (pass % PASSES_PER_YIELD == 0) weft__futex_yield();
    }
}

/* NULL when the worker is to end. */
static weft__work *find_work(weft__thread *worker) {
    answer_stop(worker);
    weft__work *work = NULL;
    bool gives_way = !worker->has_core || weft__core_wanted();
    if (!gives_way && (work = weft__queue_take(worker))) return work;
    if (worker->has_core) weft__core_search_begin();
    if (gives_way)
        weft__queue_flush_woken(worker);
    else
        work = search(worker);
    while (!work) {
        if (!weft__core_rest(worker)) return NULL;
        work = search(worker);
    }
    weft__core_search_end();
    return work;
}

/* Returns the work that is to run in the task's place, if that is already known. */
static weft__work *run(weft__thread *worker, weft_task *task) {
    /* It may be part of the very loop whose caller has taken this worker's core. */
    if (weft__unlikely(weft__cores_overdrawn())) {
        weft__queue_push(worker, &task->work);
        return NULL;
    }
    weft__task_run(worker, task);
    weft__chaos();
    switch (worker->left) {
    case WEFT__LEFT_SUSPENDED: return weft__suspend_commit(task) ? NULL : &task->work;
    case WEFT__LEFT_FINISHED: weft__task_end(worker, task); return NULL;
    case WEFT__LEFT_YIELDED: break;
    }
    weft__work *other = NULL;
    if (!weft__core_wanted()) {
        other = weft__queue_take(worker);
        if (!other) other = weft__queue_steal(worker);
        if (!other) return &task->work;
    }
    weft__queue_push(NULL, &task->work);
    return other;
}

static void schedule(weft__thread *worker) {
    weft__critical_begin(worker);
    for (weft__work *work = NULL; work || (work = find_work(worker));) {
        weft_task *task = work->is_offer
                              ? weft__jobs_steal(worker, weft__container(work, weft_task, offer))
                              : weft__container(work, weft_task, work);
        work = task ? run(worker, task) : NULL;
    }
    weft__critical_end(worker);
}

typedef struct birth {
    sem_t done;
    int error;
} birth;

static void *live(void *arg) {
    birth *report = arg;
    pthread_setname_np(pthread_self(), "weft worker");
    pthread_sigmask(SIG_SETMASK, &signal_mask, NULL);
    int error = report->error = weft__thread_join(WEFT__TASK_WORKER);
    sem_post(&report->done);
    if (error) return NULL;
    weft__thread *worker = weft__thread_self();
    schedule(worker);
    weft__thread_leave(worker);
    return NULL;
}

static void await_birth(void *arg) {
    birth *report = arg;
    while (sem_wait(&report->done) != 0) {
    }
}

static void await_end(void *handle) { pthread_join(*(pthread_t *)handle, NULL); }

int weft__workers_add(void) {
    if (count == WEFT__MOST_WORKERS) return EAGAIN;
    birth report;
    sem_init(&report.done, 0, 0);
    int error = pthread_create(&handles[count], NULL, live, &report);
    if (!error) weft__run_safe(await_birth, &report);
    if (!error && report.error) {
        weft__run_safe(await_end, &handles[count]);
        error = ENOMEM;
    }
    sem_destroy(&report.done);
    if (!error) count++;
    return error;
}

static void close_cores(bool closed) {
    weft__thread *thread = weft__critical_begin_any();
    weft__cores_close(closed);
    weft__critical_end_any(thread);
}

int weft__workers_start(int wanted) {
    pthread_sigmask(SIG_SETMASK, NULL, &signal_mask);
    close_cores(false);
    while (count < wanted) {
        int error = weft__workers_add();
        if (error)
            return weft_fail(WEFT_ENOMEM, "cannot start worker thread %d of %d: %s", count + 1,
                             wanted, strerror(error));
    }
    return 0;
}

void weft__workers_stop(void) {
    close_cores(true);
    for (; count > 0; count--) weft__run_safe(await_end, &handles[count - 1]);
}

int weft__workers_count(void) { return count; }
