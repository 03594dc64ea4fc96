/* Jobs: work in a task's frames that other tasks may take. Shared ones stay in a list of the task's
 * own, which follows it between threads. The run queues carry only its offer to steal from that. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/thread/world.h"
#include <string.h>

typedef struct weft__job weft__job;

/* Both run under the owner's jobs_lock. Splitting sets the thief's fn and value. */
typedef struct weft__job_type {
    bool (*can_split)(const weft__job *job);
    void (*split)(weft__job *job, weft_task *owner, weft_task *thief);
} weft__job_type;

struct weft__job {
    weft__link link;
    const weft__job_type *type;
    uint32_t float_modes;
    uint8_t inherited[WEFT__INHERITED_VALUES];
    bool shielded;               /* its owner was holding cancellation off */
    bool stolen;                 /* of a fork, under jobs_lock */
    _Atomic unsigned thieves;    /* those that have not finished */
    unsigned process_generation; /* of the process where it began */
};

/* In a forked child, such a job's thieves never finish, and it gets no new ones. */
static inline bool weft__job_is_from_parent_process(const weft__job *job) {
    return weft__unlikely(job->process_generation != weft__process_generation);
}

/* ---- For the owner. ---- */

/* Brackets a loop, or the time that a fork is shared. A plain thread has a core meanwhile, and a
 * shutdown is refused. Even if the scheduler cannot start, beginning needs its end. */
int weft__parallel_begin(weft_task *self);

/* Waits for the job's thieves first, if a job is given, spinning for that many ticks at most. Any
 * that are still counted afterwards did not survive a fork. */
void weft__parallel_end(weft_task *self, weft__job *job, uint64_t patience);

/* Only the spin. */
void weft__job_spin(const weft_task *self, const weft__job *job, uint64_t patience);

/* Notes what thieves inherit. */
static inline void weft__job_init(weft__job *job, const weft__job_type *type,
                                  const weft_task *self) {
    *job = (weft__job){.type = type,
                       .float_modes = weft__cpu_float_modes(),
                       .shielded = self->cancel.shields,
                       .process_generation = weft__process_generation};
    memcpy(job->inherited, self->state.inherited, sizeof job->inherited);
}

/* In a critical section, with the task's jobs_lock held. It releases the lock, and makes sure that
 * the jobs are on offer. With one core they are offered only if the task waits. */
void weft__jobs_unlock_and_publish(weft_task *self);

void weft__jobs_share_and_offer(weft_task *self);

/* In a critical section: offers all that a task has, as it is about to wait. */
static inline void weft__jobs_offer(weft_task *self) {
    if (weft__unlikely(weft__relaxed_load(&self->jobs.open) > 0)) weft__jobs_share_and_offer(self);
}

/* Divides the task's forks so far from later ones. Only shared ones have numbers, so it shares. */
static inline uint64_t weft__forks_mark(weft_task *self) {
    if (weft__unlikely(self->head.newest)) {
        weft__critical_begin(self->thread);
        weft__jobs_share_and_offer(self);
        weft__critical_end(self->thread);
    }
    return self->jobs.forks_shared;
}

/* ---- Shared forks. ---- */

/* It lies over the start of the host's weft_job. */
typedef struct weft__shared_fork {
    weft__job job;
    uint64_t number; /* how many its task had shared before */
} weft__shared_fork;

extern const weft__job_type weft__fork_type;

/* Sets head.wanted, which has the owner's inline weft_fork share its next fork. It is only a hint,
 * so it orders nothing. */
static inline void weft__forks_want(weft_task *owner, bool wanted) {
    __atomic_store_n(&owner->head.wanted, wanted, __ATOMIC_RELAXED);
}

/* Adds a fork to the task's list of jobs, or takes it off. */
void weft__fork_list(weft_task *self, weft_job *job);
void weft__fork_unlist(weft_task *owner, weft__job *job);

/* Moves all of the task's private forks to that list. */
void weft__forks_share(weft_task *self);

/* ---- For thieves. ---- */

/* In a critical section: takes up the offer. A new task with part of the oldest job, or NULL. */
weft_task *weft__jobs_steal(weft__thread *worker, weft_task *owner);

/* In a critical section: has a new task inherit what the job's thieves do. The caller counts it.
 * The thief of an interactive task is one too, and counts as running from here. */
void weft__job_enlist(weft__job *job, weft_task *owner, weft_task *thief);

/* Something that a thief leaves unfinished, such as work on a GPU. The job's owner calls receive as
 * it joins the job, where it has entered and may wait. */
typedef struct weft__join_callback {
    void (*receive)(struct weft__join_callback *bequest);
    const weft__job *job;
    struct weft__join_callback *next;
} weft__join_callback;

/* On a task of the kind WEFT__TASK_JOB, until it has been wound up. */
void weft__job_call_at_join(weft_task *thief, weft__join_callback *bequest);

/* The last thing that a thief does. The job may be gone when it returns. */
void weft__job_finish(weft__job *job, weft_task *owner);
