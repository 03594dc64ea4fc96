/* Offering and stealing jobs. */
#include "sched/job.h"
#include "atomics/relaxed.h"
#include "base/checked.h"
#include "sched/queue.h"
#include "sched/scheduler.h"

/* Work that ends within this many ticks is finished sooner by its owner alone. */
enum { TOO_YOUNG = 3000, MOST_LOOKS = 8 };

static weft__job *oldest_with_work(const weft_task *owner) {
    for (weft__link *link = owner->jobs.first; link; link = link->next) {
        weft__job *job = weft__container(link, weft__job, link);
        if (job->can_split(job)) return job;
    }
    return NULL;
}

void weft__jobs_unlock_and_offer(weft_task *self) {
    bool offers = !self->offered && oldest_with_work(self);
    if (offers) self->offered = true;
    weft__spin_unlock(&self->jobs_lock);
    if (offers) weft__queue_push(self->thread, &self->offer);
}

/* While the thief holds the offer, an owner that runs one short loop after another makes no more.
 */
static void let_ripen(const weft_task *owner) {
    for (int look = 0; look < MOST_LOOKS; look++) {
        uint64_t now = weft__cpu_ticks();
        if (now - weft__peek(&owner->jobs_since) >= TOO_YOUNG) return;
        while (weft__cpu_ticks() - now < TOO_YOUNG) weft__cpu_relax();
    }
}

weft_task *weft__jobs_steal(weft__thread *worker, weft_task *owner) {
    let_ripen(owner);
    size_t stack_size = weft__peek(&weft__job_stack_size.value);
    weft_task *thief = weft__task_new(worker, WEFT__TASK_JOB, stack_size);
    weft__chaos();

    weft__spin_lock(&owner->jobs_lock);
    weft__job *job = thief ? oldest_with_work(owner) : NULL;
    if (job) job->split(job, thief);
    bool more = owner->offered = job && oldest_with_work(owner);
    weft__spin_unlock(&owner->jobs_lock);

    if (more) weft__queue_push(worker, &owner->offer);
    if (thief && !job) weft__task_end(worker, thief);
    return job ? thief : NULL;
}
