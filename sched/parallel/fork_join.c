/* Fork and join. Forks are private, on a chain from the task's head, until `wanted` is set or the
 * task waits. Then all of them move to its shared list, so private ones are always the newer.
 * `wanted` is set whenever no fork is listed, and stays so until there is one for each other core.
 * A join clears it sooner, unless cores are idle: a recursion should soon be private again. */
#include "sched/run/call.h"
#include "sched/run/core.h"
#include "sched/run/job.h"
#include "sched/thread/world.h"
#include <assert.h>
#include <weft/cancel.h>

/* How long a join spins. Suspending costs a pinned task two system calls. */
enum { TASK_SPIN_TICKS = 1000, PINNED_SPIN_TICKS = 30000 };

/* It lies over the start of the host's record. */
typedef struct shared_fork {
    weft__job job;
    uint64_t number; /* how many its task had shared before */
} shared_fork;

static_assert(sizeof(shared_fork) <= offsetof(weft_job, fn), "a shared fork must keep its fn");

/* A hint for the owner's inline code, so it orders nothing. */
static void want(weft_task *owner, bool wanted) {
    __atomic_store_n(&owner->head.wanted, wanted, __ATOMIC_RELAXED);
}

static void *run_stolen(void *arg) {
    weft_job *job = arg;
    weft_task *self = weft__thread_self()->task, *owner = (weft_task *)self->extra[0];
    job->fn(self, job);
    weft__task_clean_up(self);
    weft__job_finish(arg, owner);
    return NULL;
}

static bool can_split(const weft__job *job) {
    (void)job;
    return true;
}

static void unlist(weft_task *owner, weft__job *job) {
    weft__list_remove(&owner->jobs, &job->link);
    if (--owner->listed_forks == 0) want(owner, true);
}

static void split(weft__job *job, weft_task *owner, weft_task *thief) {
    unlist(owner, job);
    weft__list_append(&owner->stolen_forks, &job->link);
    job->stolen = true;
    job->thieves++;
    weft__relaxed_store_plain(&thief->fn, run_stolen);
    thief->value = job;
    thief->extra[0] = (uintptr_t)owner;
    weft__job_enlist(job, owner, thief);
}

static const weft__job_type fork_type = {can_split, split};

static void list(weft_task *self, weft_job *job) {
    weft__job *shared = (weft__job *)job;
    weft__job_init(shared, &fork_type, self);
    ((shared_fork *)shared)->number = self->forks++;
    if (!self->jobs.first) weft__relaxed_store(&self->jobs_since, weft__cpu_ticks());
    weft__list_append(&self->jobs, &shared->link);
    self->listed_forks++;
}

void weft__forks_share(weft_task *self) {
    weft_job *oldest = NULL;
    while (self->head.newest) {
        weft_job *job = self->head.newest;
        self->head.newest = job->older;
        job->older = oldest; /* now the next newer one */
        oldest = job;
    }
    for (weft_job *newer; oldest; oldest = newer) {
        newer = oldest->older;
        list(self, oldest);
        weft__relaxed_store(&self->parallel, weft__relaxed_load(&self->parallel) + 1);
    }
}

/* It goes on sharing until that many are listed. */
static void unlock_and_publish(weft_task *self, int enough) {
    want(self, self->listed_forks == 0 || (int)self->listed_forks < enough);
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
    weft__critical_lock(self->thread, &self->jobs_lock);
    weft__forks_share(self);
    list(self, job);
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
    weft__critical_lock(self->thread, &self->jobs_lock);
    weft__forks_share(self);
    bool stolen = shared->stolen;
    if (stolen)
        weft__list_remove(&self->stolen_forks, &shared->link);
    else
        unlist(self, shared);
    unlock_and_publish(self, weft__cores_idle());
    if (!stolen) run_here(self, job);
    weft__parallel_end(self, shared, self->pins ? PINNED_SPIN_TICKS : TASK_SPIN_TICKS);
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
    shared_fork *last = (shared_fork *)jobs->last;
    return last && last->job.type == &fork_type && last->number >= mark ? (weft_job *)last : NULL;
}

void weft__forks_join_since(weft_task *self, uint64_t mark) {
    while (weft__relaxed_load(&self->parallel) > 0) {
        weft__critical_lock(self->thread, &self->jobs_lock);
        weft__forks_share(self);
        weft_job *job = newest_since(&self->jobs, mark);
        if (!job) job = newest_since(&self->stolen_forks, mark);
        weft__critical_unlock(self->thread, &self->jobs_lock);
        if (!job) return;
        join_slowly(self, job);
    }
}

bool weft__forks_lie_below(weft_task *self, const char *address) {
    if (weft__relaxed_load(&self->parallel) == 0) return false;
    weft__critical_lock(self->thread, &self->jobs_lock);
    const void *newest[] = {self->head.newest, self->jobs.last, self->stolen_forks.last};
    weft__critical_unlock(self->thread, &self->jobs_lock);
    for (const void **each = newest; each < newest + 3; each++)
        if ((const char *)*each >= self->stack->low && (const char *)*each < address)
            return weft__stack_contains(self->stack, address);
    return false;
}
