/* Fork and join, for work that is too fine for tasks. A job that nobody steals costs a few loads
 * and stores. Join every job before its memory goes away, on the task that forked it; joining the
 * newest first is fastest. A job may wait, but like a loop's iteration not for another job, and it
 * may run in another task. */
#pragma once
#include <weft/task.h>

/* Make it the first member of a struct with the job's arguments and results. It needs no
 * initialising, and is a root only if it lies in one, such as a stack. Its fields are Weft's and
 * change until the join, so even a copy of them is a race. */
typedef struct weft_job {
    struct weft_job *older;
    void *reserved[5];
    void (*fn)(weft_task *self, struct weft_job *job);
} weft_job;

/* How every task begins, for the inline forms. */
typedef struct weft_task_head {
    weft_job *newest;  /* of the jobs that only this task knows */
    bool wanted;       /* another thread asks it to share them */
    bool stop_put_off; /* for <weft/object.h>, as are the next two */
    unsigned critical;
    void *heap;
} weft_task_head;

/* weft_fork, for hosts that call through an FFI. Only self's own task; never waits or collects. */
WEFT_API void weft_fork_ffi(weft_task *self, weft_job *job,
                            void (*fn)(weft_task *self, weft_job *job));

/* weft_join, in the same way. Only self's own task; may wait and collect. */
WEFT_API void weft_join_ffi(weft_task *self, weft_job *job);

/* Lets another core call fn(its task, job). self is weft_self(), or what the caller's own job was
 * given. It never fails: with no thread or stack to spare, the join runs the job.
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

/* True if the job is the newest and no other core has been told of it. It then counts as joined,
 * and the caller does its work, with a direct call that the compiler can optimise. If false, join
 * it.
 * Only self's own task; never waits or collects. */
static inline bool weft_unfork(weft_task *self, weft_job *job) {
    weft_task_head *head = (weft_task_head *)self;
    if (__builtin_expect(head->newest != job || __atomic_load_n(&head->wanted, __ATOMIC_RELAXED),
                         0))
        return false;
    head->newest = job->older;
    return true;
}

/* Runs the job, or waits for whoever has stolen it. It runs nothing else on this stack meanwhile,
 * so it is safe under a lock. It ignores cancellation. In a forked child whose parent had the
 * thief, it returns with the job unfinished and the caller canceled.
 * Only self's own task; may wait and collect. */
static inline void weft_join(weft_task *self, weft_job *job) {
    if (weft_unfork(self, job))
        job->fn(self, job);
    else
        weft_join_ffi(self, job);
}
