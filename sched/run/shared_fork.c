/* Listing forks as jobs, and running one that has been stolen. */
#include "sched/run/shared_fork.h"
#include "sched/run/task.h"
#include <assert.h>

static_assert(sizeof(weft__shared_fork) <= offsetof(weft_job, fn),
              "a shared fork must keep its fn");

static void *run_stolen(void *arg) {
    weft_job *job = arg;
    weft_task *self = weft__thread_self()->task;
    job->fn(self, job);
    weft__task_clean_up(self);
    weft__job_finish(arg, self->thief.owner);
    return NULL;
}

static bool can_split(const weft__job *job) {
    (void)job;
    return true;
}

void weft__fork_unlist(weft_task *owner, weft__job *job) {
    weft__list_remove(&owner->jobs.list, &job->link);
    if (--owner->jobs.listed_forks == 0) weft__forks_want(owner, true);
}

static void split(weft__job *job, weft_task *owner, weft_task *thief) {
    weft__fork_unlist(owner, job);
    weft__list_append(&owner->jobs.stolen_forks, &job->link);
    job->stolen = true;
    job->thieves++;
    weft__relaxed_store_plain(&thief->life.fn, run_stolen);
    thief->life.value = job;
    weft__job_enlist(job, owner, thief);
}

const weft__job_type weft__fork_type = {can_split, split};

void weft__fork_list(weft_task *self, weft_job *job) {
    weft__job *shared = (weft__job *)job;
    weft__job_init(shared, &weft__fork_type, self);
    ((weft__shared_fork *)shared)->number = self->jobs.forks_shared++;
    if (!self->jobs.list.first) weft__relaxed_store(&self->jobs.listed_at, weft__cpu_ticks());
    weft__list_append(&self->jobs.list, &shared->link);
    self->jobs.listed_forks++;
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
        weft__fork_list(self, oldest);
        weft__relaxed_store(&self->jobs.open, weft__relaxed_load(&self->jobs.open) + 1);
    }
}
