/* Cancellation follows a tree. A thief's parent is the task that it stole from, and a group
 * member's parent is its group. A parent always outlives its children. A running task tests for
 * cancellation by walking up the tree, so a request takes effect at once. The service thread walks
 * down the tree to wake the tasks that are waiting.
 *
 * A task's jobs, which are its loops and forks, can also be canceled from one job on. The task is
 * then inside that job, so it counts as canceled itself until the job ends. Of its thieves, only
 * those of that job and of newer ones do. A shield hides only what is outside it, so a job that
 * began under a shield can be canceled in this way too.
 *
 * Only that downward walk holds more than one `tree.lock`, taking a parent's before its child's. It
 * wakes tasks meanwhile, so the locks of the run queues and the cores come after those. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/run/job.h"

/* Incremented by each cancellation. A task walks up the tree only when this has changed. */
extern _Atomic uint64_t weft__cancel_epoch;

/* Looks for a cancellation of the task, of its jobs, or of anything above it in the tree. */
bool weft__canceled_slowly(weft_task *self);

static inline bool weft__canceled(weft_task *self) {
    return weft__unlikely(self->cancel.is_requested || self->cancel.epoch != weft__cancel_epoch) &&
           weft__canceled_slowly(self);
}

/* A job's number above its count of shields, so that newer jobs have greater keys. */
static inline uint64_t weft__job_key(const weft__job *job, uint64_t number) {
    return number << 8 | job->shields;
}

/* On the owner or on a thief of the job with that key: cancels it and the owner's newer jobs. */
void weft__cancel_jobs(weft_task *owner, uint64_t key);

void weft__cancel_pass_on(weft_task *self, uint64_t key);

/* On the owner, once the job has no thieves. If it is the oldest canceled job, the next newer fork
 * that has not been joined takes its place. */
static inline void weft__cancel_job_ends(weft_task *self, const weft__job *job, uint64_t number) {
    uint64_t key = weft__job_key(job, number);
    if (weft__unlikely(weft__relaxed_load(&self->cancel.oldest_job[job->shields > 0]) == key))
        weft__cancel_pass_on(self, key);
}

/* Raises (1) or lowers (-1) a cancellation shield, under which the task does not see a
 * cancellation. Forks that the task made earlier keep the state that they were made in. */
void weft__shield_change(weft_task *self, int change);

static inline void weft__cancel_reset(weft_task *task) {
    task->cancel.shields = 0;
    weft__relaxed_store(&task->cancel.oldest_job[false], 0);
    weft__relaxed_store(&task->cancel.oldest_job[true], 0);
    weft__relaxed_store(&task->cancel.is_requested, false);
}

/* Before the child starts. */
static inline void weft__cancel_inherit(weft_task *child, weft_task *parent) {
    child->cancel.parent = parent;
    child->cancel.epoch = 0;
}

/* Most children never wait, so a child is added to its parent's list only before its own first
 * wait, or that of a descendant. The caller must test for cancellation after linking. */
void weft__cancel_link(weft_task *self);
void weft__cancel_unlink(weft_task *self);

/* On the service thread: wakes the newly canceled tasks and their descendants. */
void weft__cancel_deliver(void);

/* Whether a free record is, or may be about to be, in the list of undelivered cancellations. */
bool weft__cancel_may_be_undelivered(const weft_task *task);
