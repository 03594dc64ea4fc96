/* Forks that have been shared, and so are jobs. parallel/fork_join.c says when that happens. All of
 * these functions run under the lock of the task's jobs. */
#pragma once
#include "sched/run/job.h"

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
