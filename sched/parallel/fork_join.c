/* The slow paths of fork-join. The fast paths are inline, in <weft/fork.h>.
 *
 * A task's forks are divided into private and shared ones, as in van Dijk and van de Pol, "Lace:
 * Non-blocking Split Deque for Work-Stealing" (2014). A private fork is on a chain that starts at
 * head.newest. Only the task sees it, so it costs no lock and no fence. A shared fork is a job in
 * the task's list (run/job.h), where thieves take the oldest under a lock.
 *
 * The task shares all of its private forks at once, when it forks or joins while head.wanted is
 * set, and before it waits. So private forks are always newer than shared ones.
 *
 * head.wanted is set whenever the list has no fork. Forking clears it once the list has a fork for
 * each other core. Joining clears it sooner, once the list has a fork for each idle core, so that a
 * recursion soon returns to the fast path. */
#include "sched/parallel/fork_join.h"
#include "base/runtime/check.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/core.h"
#include "sched/run/job.h"
#include "sched/thread/world.h"
#include <weft/cancel.h>

/* How long a join spins before it waits for the thief. A pinned task spins for longer, since
 * waiting costs it two system calls. */
enum { TASK_SPIN_TICKS = 1000, PINNED_SPIN_TICKS = 30000 };

/* Releases the jobs' lock, offers the jobs to thieves, and ends the critical section. head.wanted
 * stays set until `enough` forks are listed, and at least one. */
static void unlock_and_publish(weft_task *self, int enough) {
    weft__check(!self->head.newest);
    weft__forks_want(self, self->jobs.listed_forks == 0 || (int)self->jobs.listed_forks < enough);
    weft__jobs_unlock_and_publish(self);
    weft__critical_end(self->thread);
}

void weft_fork_ffi(weft_task *self, weft_job *job, void (*fn)(weft_task *self, weft_job *job)) {
    job->fn = fn;
    if (!__atomic_load_n(&self->head.wanted, __ATOMIC_RELAXED)) {
        job->older = self->head.newest;
        self->head.newest = job;
        return;
    }
    int error;
    weft__enter(&error);
    weft__race_release(job);
    weft__parallel_begin(self); /* if the scheduler cannot start, the join runs the job */
    weft__critical_lock(self->thread, &self->jobs.lock);
    weft__forks_share(self);
    weft__fork_list(self, job);
    unlock_and_publish(self, weft__cores() - 1);
    weft__leave(self);
}

static void call_job(void *arg) {
    weft_job *job = arg;
    job->fn(weft__thread_self()->task, job);
}

static void run_here(weft_task *self, weft_job *job) {
    weft__call_behind_barrier(self, call_job, job, "a job");
}

/* Joins a fork that is shared, or is not the newest. If no thief has taken the fork, it runs
 * here. */
__attribute__((noinline)) static void join_slowly(weft_task *self, weft_job *job) {
    int error;
    weft__enter(&error);
    weft__job *shared = (weft__job *)job;
    if (weft__finds_races()) weft__job_hand_over(self, shared);
    weft__critical_lock(self->thread, &self->jobs.lock);
    weft__forks_share(self);
    bool stolen = shared->stolen;
    weft__check(shared->thieves <= (stolen ? 1U : 0U));
    if (stolen)
        weft__list_remove(&self->jobs.stolen_forks, &shared->link);
    else
        weft__fork_unlist(self, shared);
    unlock_and_publish(self, weft__cores_idle());
    if (!stolen) run_here(self, job);
    weft__parallel_end(self, shared, self->calls.pins ? PINNED_SPIN_TICKS : TASK_SPIN_TICKS);
    weft__cancel_job_ends(self, shared, ((weft__shared_fork *)job)->number);
    /* In a child process, a thief from the parent never finishes. A join has no result, so it
     * reports that by canceling the task. */
    if (weft__unlikely(shared->thieves > 0)) weft_cancel(self);
    weft__leave(self);
}

void weft_join_ffi(weft_task *self, weft_job *job) {
    if (weft_unfork(self, job))
        weft__call_no_throw(call_job, job, "a job");
    else
        join_slowly(self, job);
}

static bool is_in_list(const weft__list *jobs, const weft__job *job) {
    const weft__link *link = jobs->last;
    while (link && link != &job->link) link = link->previous;
    return link;
}

/* Whether the task has forked the job and not yet begun to join it. If so, the job is now shared.
 */
static bool share_if_forked(weft_task *self, const weft__job *job) {
    weft__forks_mark(self);
    weft__critical_lock(self->thread, &self->jobs.lock);
    bool found = is_in_list(&self->jobs.list, job) || is_in_list(&self->jobs.stolen_forks, job);
    weft__critical_unlock(self->thread, &self->jobs.lock);
    return found;
}

void weft_cancel_job(weft_job *job) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    const weft__shared_fork *fork = (const weft__shared_fork *)job;
    if (self->kind == WEFT__TASK_JOB && self->thief.job == &fork->job)
        weft__cancel_jobs(self->thief.owner, weft__job_key(&fork->job, fork->number));
    else if (share_if_forked(self, &fork->job))
        weft__cancel_jobs(self, weft__job_key(&fork->job, fork->number));
    weft__leave(self);
}

/* The list's newest fork, if it was made since the mark. Only the last entry need be examined: the
 * list is in order of age, and any loop that began since the mark has ended. */
static weft_job *newest_since(const weft__list *jobs, uint64_t mark) {
    weft__shared_fork *last = (weft__shared_fork *)jobs->last;
    return last && last->job.type == &weft__fork_type && last->number >= mark ? (weft_job *)last
                                                                              : NULL;
}

void weft__forks_join_since(weft_task *self, uint64_t mark) {
    while (weft__relaxed_load(&self->jobs.open) > 0) {
        weft__critical_lock(self->thread, &self->jobs.lock);
        weft__forks_share(self);
        weft_job *job = newest_since(&self->jobs.list, mark);
        if (!job) job = newest_since(&self->jobs.stolen_forks, mark);
        weft__critical_unlock(self->thread, &self->jobs.lock);
        if (!job) return;
        join_slowly(self, job);
    }
}

bool weft__forks_lie_below(weft_task *self, const char *address) {
    if (weft__relaxed_load(&self->jobs.open) == 0) return false;
    weft__critical_lock(self->thread, &self->jobs.lock);
    const void *newest[] = {self->head.newest, self->jobs.list.last, self->jobs.stolen_forks.last};
    weft__critical_unlock(self->thread, &self->jobs.lock);
    for (const void **each = newest; each < newest + 3; each++)
        if ((const char *)*each >= self->stack->low && (const char *)*each < address)
            return weft__stack_contains(self->stack, address);
    return false;
}
