/* Fork-join parallelism, for work that is too fine for tasks. A job that nobody steals costs a few
 * loads and stores. Join every job before its memory goes away, on the task that forked it; joining
 * the newest first is fastest. A job may run in another task. It may wait, but not for another
 * job. docs/scheduler.md shows the fastest way to write a recursion. */
#pragma once
#include <weft/task.h>

/* Make a weft_job the first member of a struct that has the job's arguments and results. It needs
 * no initialising. Weft does not make that struct a root, so keep it in one, such as a stack. The
 * fields below are Weft's and change until the join, so even copying them is a data race. */
typedef struct weft_job {
    struct weft_job *older;
    void *reserved[5];
    void (*fn)(weft_task *self, struct weft_job *job);
} weft_job;

/* The first fields of every weft_task, for the inline functions. */
typedef struct weft_task_head {
    weft_job *newest;  /* the newest job that has not been shared */
    bool wanted;       /* another thread asks this task to share its jobs */
    bool stop_put_off; /* this field and the next two are for <weft/object.h> */
    unsigned critical;
    void *heap;
} weft_task_head;

/* weft_fork, for hosts that call through an FFI. Only self's own task; never waits or collects. */
WEFT_API void weft_fork_ffi(weft_task *self, weft_job *job,
                            void (*fn)(weft_task *self, weft_job *job));

/* weft_join, for hosts that call through an FFI. Only self's own task; may wait and collect. */
WEFT_API void weft_join_ffi(weft_task *self, weft_job *job);

/* Offers the job to other cores. Whichever task runs it calls fn(that task, job). self is
 * weft_self(), or inside a job the task that was passed to its fn. Forking never fails: with no
 * thread or stack to spare, the join runs the job.
 * Only self's own task; never waits or collects. */
static inline void weft_fork(weft_task *self, weft_job *job,
                             void (*fn)(weft_task *self, weft_job *job)) {
    weft_task_head *head = (weft_task_head *)self;
    if (__builtin_expect(__atomic_load_n(&head->wanted, __ATOMIC_RELAXED), 0)) {
        weft_fork_ffi(self, job, fn);
    } else {
        job->fn = fn;
        job->older = head->newest;
        head->newest = job;
    }
}

/* Takes the job back, if it is the newest and has not been shared with other cores. After true, the
 * job counts as joined and the caller does its work, with a direct call that the compiler can
 * optimise. After false, call weft_join.
 * Only self's own task; never waits or collects. */
static inline bool weft_unfork(weft_task *self, weft_job *job) {
    weft_task_head *head = (weft_task_head *)self;
    if (__builtin_expect(head->newest != job || __atomic_load_n(&head->wanted, __ATOMIC_RELAXED),
                         0))
        return false;
    head->newest = job->older;
    return true;
}

/* Runs the job, or waits for the task that stole it. Nothing else runs on this stack meanwhile, so
 * joining is safe under a lock. It ignores cancellation. In the child of a fork(), joining a job
 * that was stolen in the parent returns with the job unfinished and the caller canceled.
 * Only self's own task; may wait and collect. */
static inline void weft_join(weft_task *self, weft_job *job) {
    if (weft_unfork(self, job))
        job->fn(self, job);
    else
        weft_join_ffi(self, job);
}
