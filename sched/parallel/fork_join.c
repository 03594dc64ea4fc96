/* Fork and join. Forks are private, on a chain from the task's head, until `wanted` is set or the
 * task waits. Then all of them move to its shared list, so private ones are always the newer.
 * `wanted` is set whenever no fork is listed, and stays so until there is one for each other core.
 * A join clears it sooner, unless cores are idle: a recursion should soon be private again. */
#include "sched/parallel/fork_join.h"
#include "sched/run/call.h"
#include "sched/run/core.h"
#include "sched/run/job.h"
#include "sched/thread/world.h"
#include <weft/cancel.h>

/* How long a join spins. Suspending costs a pinned task two system calls. */
enum { TASK_SPIN_TICKS = 1000, PINNED_SPIN_TICKS = 30000 };

/* It goes on sharing until that many are listed. */
static void unlock_and_publish(weft_task *self, int enough) {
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
    weft__parallel_begin(self); /* with no scheduler, the join runs the job */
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

__attribute__((noinline)) static void join_slowly(weft_task *self, weft_job *job) {
    int error;
    weft__enter(&error);
    weft__job *shared = (weft__job *)job;
    weft__critical_lock(self->thread, &self->jobs.lock);
    weft__forks_share(self);
    bool stolen = shared->stolen;
    if (stolen)
        weft__list_remove(&self->jobs.stolen_forks, &shared->link);
    else
        weft__fork_unlist(self, shared);
    unlock_and_publish(self, weft__cores_idle());
    if (!stolen) run_here(self, job);
    weft__parallel_end(self, shared, self->calls.pins ? PINNED_SPIN_TICKS : TASK_SPIN_TICKS);
    if (weft__unlikely(shared->thieves > 0))
        weft_cancel(self); /* a join has no other way to fail */
    weft__leave(self);
}

void weft_join_ffi(weft_task *self, weft_job *job) {
    if (weft_unfork(self, job))
        weft__call_no_throw(call_job, job, "a job");
    else
        join_slowly(self, job);
}

/* Both lists are in order of age, and a loop that began since the mark has ended. */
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
