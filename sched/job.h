/* Jobs: work in a task's frames that other tasks may take. They stay in a list of the task's own,
 * which follows it between threads, and the run queues carry only its offer to steal from that. */
#pragma once
#include "sched/thread.h"

typedef struct weft__job {
    weft__link link;
    /* Both run under the owner's jobs_lock. Splitting sets the thief's fn, value and float_modes.
     */
    bool (*can_split)(const struct weft__job *job);
    void (*split)(struct weft__job *job, weft_task *thief);
} weft__job;

/* All run in a critical section. */

/* With the task's jobs_lock held, which it releases: makes sure that its jobs are on offer. */
void weft__jobs_unlock_and_offer(weft_task *self);

/* Does so for a task that is about to wait. Only the task changes its list, so it may look. */
static inline void weft__jobs_offer(weft_task *self) {
    if (weft__likely(!self->jobs.first)) return;
    weft__spin_lock(&self->jobs_lock);
    weft__jobs_unlock_and_offer(self);
}

/* Takes up the owner's offer. Returns a new task with part of its oldest job, or NULL. */
weft_task *weft__jobs_steal(weft__thread *worker, weft_task *owner);
