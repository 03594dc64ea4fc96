/* Jobs: work in a task's stack frames that other workers may steal, namely a loop or a shared fork.
 * The task is the job's owner, and a task that is created to run stolen work is a thief.
 *
 * Jobs stay in a list in their owner's record, which follows the owner from thread to thread. So a
 * join can always take its job back. The run queues hold only the owner's offer, an entry that
 * tells a worker to steal from that list. */
#pragma once
#include "atomics/relaxed.h"
#include "base/os/race.h"
#include "sched/thread/world.h"
#include <string.h>

typedef struct weft__job weft__job;

/* Both run under the owner's jobs.lock. `split` gives some or all of the job to the thief, by
 * setting the thief's life.fn and life.value. */
typedef struct weft__job_type {
    bool (*can_split)(const weft__job *job);
    void (*split)(weft__job *job, weft_task *owner, weft_task *thief);
} weft__job_type;

struct weft__job {
    weft__link link;
    const weft__job_type *type;
    uint32_t float_modes;
    uint8_t inherited[WEFT__INHERITED_VALUES];
    bool is_interactive : 1;
    uint8_t shields : 7;         /* how many cancellation shields its owner was under */
    bool stolen;                 /* for a fork; under the owner's jobs.lock */
    _Atomic unsigned thieves;    /* those that have not finished */
    unsigned process_generation; /* of the process where it began */
};

/* In a child of fork(), the thieves of a job that began in the parent never finish, and the job
 * gets no new ones. */
static inline bool weft__job_is_from_parent_process(const weft__job *job) {
    return weft__unlikely(job->process_generation != weft__process_generation);
}

/* ---- For the owner. ---- */

/* weft__parallel_begin and weft__parallel_end enclose a loop, or the time during which a fork is
 * shared. In between, a plain thread holds a core and weft_shutdown is refused. The end must be
 * called even if the beginning fails to start the scheduler. */
int weft__parallel_begin(weft_task *self);

/* If `job` is not NULL, first waits for its thieves: it spins for at most `spin_budget` ticks, and
 * then suspends. Thieves that are still counted afterwards were lost in a fork(). */
void weft__parallel_end(weft_task *self, weft__job *job, uint64_t spin_budget);

/* Spins until the job has no thieves, for at most `spin_budget` ticks. */
void weft__job_spin(const weft_task *self, const weft__job *job, uint64_t spin_budget);

/* One step of such a spin, counted from 1. False if the core is needed: by a pinned task, or for
 * queued work that no searching worker will take. */
bool weft__job_spin_once(const weft_task *self, unsigned spins);

/* Records in the job what its thieves will inherit from the owner. */
static inline void weft__job_init(weft__job *job, const weft__job_type *type,
                                  const weft_task *self) {
    *job = (weft__job){.type = type,
                       .float_modes = weft__cpu_float_modes(),
                       .is_interactive = self->work.is_interactive,
                       .shields = self->cancel.shields < INT8_MAX ? self->cancel.shields : INT8_MAX,
                       .process_generation = weft__process_generation};
    memcpy(job->inherited, self->state.inherited, sizeof job->inherited);
}

/* In a critical section, with the task's jobs.lock held. Releases the lock, and queues the task's
 * offer unless it is queued already. With one core it queues nothing, because jobs are then offered
 * only when their owner waits. */
void weft__jobs_unlock_and_publish(weft_task *self);

/* In a critical section: shares all of the task's private forks, and queues its offer. */
void weft__jobs_share_and_offer(weft_task *self);

/* In a critical section, before a task waits: offers all of its jobs and forks, so that other
 * workers can run them meanwhile. */
static inline void weft__jobs_offer(weft_task *self) {
    if (weft__unlikely(weft__relaxed_load(&self->jobs.open) > 0)) weft__jobs_share_and_offer(self);
}

/* The same for a task that has open jobs. Unless it waits in a join, it may be waiting for one of
 * those very jobs. So its offer becomes batch work, which busy tasks cannot starve. */
void weft__jobs_offer_for_wait(weft_task *self);

/* Marks a wait that is made by yielding in a loop. The task's jobs are then stolen ahead of tasks
 * that only poll, as they are while it is suspended. */
static inline void weft__jobs_set_polling(weft_task *self, bool polls) {
    weft__relaxed_store(&self->jobs.is_polling, polls);
}

/* Returns a number that is above those of the task's forks so far, and at most those of later ones.
 * Only shared forks have numbers, so it first shares the private ones. */
static inline uint64_t weft__forks_mark(weft_task *self) {
    if (weft__unlikely(self->head.newest)) {
        weft__critical_begin(self->thread);
        weft__jobs_share_and_offer(self);
        weft__critical_end(self->thread);
    }
    return self->jobs.last_number + 1;
}

/* While races are looked for, the owner's work must run on other fibers than its own. So this makes
 * a thief for the job now, if any of it is left. Returns true if a thief was queued or is still
 * running. If false, the owner must do the rest. */
bool weft__job_hand_over(weft_task *self, weft__job *job);

/* ---- Shared forks. A fork is private, and not a job, until it is shared; parallel/fork_join.c
 * says when. These functions run under the task's jobs.lock. ---- */

/* It overlays the start of the host's weft_job. */
typedef struct weft__shared_fork {
    weft__job job;
    uint64_t number; /* among its task's jobs */
} weft__shared_fork;

extern const weft__job_type weft__fork_type;

/* Sets head.wanted, which makes the owner's inline weft_fork share its next fork. It is only a
 * hint, so it orders nothing. While races are looked for, every fork is shared. */
static inline void weft__forks_want(weft_task *owner, bool wanted) {
    __atomic_store_n(&owner->head.wanted, wanted || weft__finds_races(), __ATOMIC_RELAXED);
}

/* Adds a fork to the task's list of jobs, or takes it off. */
void weft__fork_list(weft_task *self, weft_job *job);
void weft__fork_unlist(weft_task *owner, weft__job *job);

/* Moves all of the task's private forks to that list. */
void weft__forks_share(weft_task *self);

/* ---- For thieves. ---- */

/* In a critical section, for a worker that has taken the owner's offer from a queue. Returns a
 * thief with some of the oldest job, or NULL if no work is left. */
weft_task *weft__jobs_steal(weft__thread *worker, weft_task *owner);

/* In a critical section: makes a new task a thief of the job, with the state that thieves inherit.
 * The caller increments job->thieves. The thief of an interactive task is interactive too, and
 * counts as running from here on. */
void weft__job_enlist(weft__job *job, uint64_t number, weft_task *owner, weft_task *thief);

/* A join callback passes on what a thief leaves unfinished, such as work queued on a GPU. The job's
 * owner calls `receive` when it joins the job. The callback runs inside weft__enter, and may
 * wait. */
typedef struct weft__join_callback {
    void (*receive)(struct weft__join_callback *callback);
    const weft__job *job;
    struct weft__join_callback *next;
} weft__join_callback;

/* On a thief, at any time up to the end of weft__task_clean_up. */
void weft__job_call_at_join(weft_task *thief, weft__join_callback *callback);

/* The last thing that a thief does. The job may be gone when it returns. */
void weft__job_finish(weft__job *job, weft_task *owner);
