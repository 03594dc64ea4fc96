/* Offering, stealing and joining jobs. job.h describes owners, thieves and offers. */
#include "sched/run/job.h"
#include "base/runtime/check.h"
#include "sched/run/cancel.h"
#include "sched/run/core.h"
#include "sched/run/queue.h"
#include "sched/run/random.h"
#include "sched/run/scheduler.h"
#include "sched/run/suspend.h"
#include "sched/run/task.h"
#include "sched/run/timeline.h"
#include "sched/run/worker.h"
#include "sched/thread/world.h"
#include <assert.h>
#include <weft/runtime.h>

/* The steal delay: a job is not stolen until it is this old, because its owner alone finishes a
 * shorter one sooner. */
enum { STEAL_DELAY_TICKS = 3000, MOST_DELAYS = 8 };

/* A job that is this old will probably last until sleeping workers have woken up. */
enum { LONG_LIVED_TICKS = 30000 };

int weft__parallel_begin(weft_task *self) {
    unsigned open = weft__relaxed_load(&self->jobs.open);
    if (self->thread->core.is_held) {
        weft__relaxed_store(&self->jobs.open, open + 1);
        /* A team's member holds a core even while the scheduler is stopped. */
        return weft__unlikely(self->calls.teams) ? weft__subsystem_start(&weft__host_work) : 0;
    }
    self->jobs.open = open + 1; /* seq_cst, so that a shutdown cannot miss it */
    int error = weft__subsystem_start(&weft__host_work);
    if (error) return error;
    weft__critical_begin(self->thread);
    weft__core_seize(self->thread);
    weft__critical_end_no_poll(self->thread);
    return 0;
}

bool weft__job_spin_once(const weft_task *self, unsigned spins) {
    if (weft__cores() == 1 || weft__cores_awaited()) return false;
    if (weft__queue_has_own_work(self->thread) && !weft__cores_searched()) return false;
    if (spins % 256 == 0 && weft__queues_first_level() < WEFT__LEVELS) return false;
    if (spins % 256 == 0) weft__futex_yield();
    weft__cpu_relax();
    return true;
}

void weft__job_spin(const weft_task *self, const weft__job *job, uint64_t spin_budget) {
    uint64_t start = weft__cpu_ticks();
    for (unsigned spins = 1; job->thieves > 0 && weft__cpu_ticks() - start < spin_budget; spins++)
        if (!weft__job_spin_once(self, spins)) return;
}

static void push_join_callback(weft_task *owner, weft__join_callback *callback) {
    callback->next = owner->join_callbacks;
    while (!atomic_compare_exchange_weak(&owner->join_callbacks, &callback->next, callback))
        continue;
}

void weft__job_call_at_join(weft_task *thief, weft__join_callback *callback) {
    callback->job = thief->thief.job;
    push_join_callback(thief->thief.owner, callback);
}

/* Callbacks that belong to the task's other jobs go back on the list. */
__attribute__((noinline)) static void run_join_callbacks(weft_task *self, const weft__job *job) {
    for (weft__join_callback *each = atomic_exchange(&self->join_callbacks, NULL), *next; each;
         each = next) {
        next = each->next;
        if (each->job == job)
            each->receive(each);
        else
            push_join_callback(self, each);
    }
}

void weft__parallel_end(weft_task *self, weft__job *job, uint64_t spin_budget) {
    if (job && job->thieves > 0) weft__job_spin(self, job, spin_budget);
    weft__thread *thread = self->thread;
    if (weft__relaxed_load(&self->jobs.open) == 1 && !thread->is_worker && thread->core.is_held) {
        weft__critical_begin(thread);
        weft__core_release(thread);
        weft__critical_end(thread);
    }
    while (job && job->thieves > 0 && !weft__job_is_from_parent_process(job)) {
        self->jobs.is_joining = true;
        weft__suspend_uninterruptibly(self, "the thieves of job", job);
        self->jobs.is_joining = false;
    }
    if (job) weft__race_acquire(&job->thieves);
    if (weft__unlikely(self->join_callbacks)) run_join_callbacks(self, job);
    unsigned open = weft__relaxed_load(&self->jobs.open); /* a wait may have shared more forks */
    weft__check(open > 0);
    /* Release pairs with the load of a shutdown, which frees what this task has used. */
    atomic_store_explicit(&self->jobs.open, open - 1, memory_order_release);
}

static weft__job *oldest_with_work(const weft_task *owner) {
    for (weft__link *link = owner->jobs.list.first; link; link = link->next) {
        weft__job *job = weft__container(link, weft__job, link);
        if (!weft__job_is_from_parent_process(job) && job->type->can_split(job)) return job;
    }
    return NULL;
}

static void unlock_and_offer(weft_task *self) {
    bool offers = !self->jobs.is_offered && oldest_with_work(self);
    if (offers) self->jobs.is_offered = true;
    weft__spin_unlock(&self->jobs.lock);
    if (offers) weft__queue_push(self->thread, &self->jobs.offer, WEFT__LEVEL_OFFER);
}

void weft__jobs_unlock_and_publish(weft_task *self) {
    if (!self->jobs.is_offered && weft__cores() > 1)
        unlock_and_offer(self);
    else
        weft__spin_unlock(&self->jobs.lock);
}

void weft__jobs_share_and_offer(weft_task *self) {
    weft__spin_lock(&self->jobs.lock);
    weft__forks_share(self);
    unlock_and_offer(self);
}

void weft__jobs_offer_for_wait(weft_task *self) {
    weft__jobs_share_and_offer(self);
    if (!self->jobs.is_joining) weft__queue_promote_offer(self->thread, &self->jobs.offer);
}

void weft__job_enlist(weft__job *job, uint64_t number, weft_task *owner, weft_task *thief) {
    thief->life.float_modes = job->float_modes;
    memcpy(thief->state.inherited, job->inherited, sizeof job->inherited);
    weft__relaxed_store_plain(&thief->thief.owner, owner);
    thief->thief.job = job;
    thief->thief.job_key = weft__job_key(job, number);
    thief->work.is_interactive = job->is_interactive;
    weft__queue_count_interactive(thief, 1);
    weft__task_set_name(thief, "stolen work");
    weft__random_derive(&thief->random.stream, (uintptr_t)job, weft__cpu_ticks());
    weft__cancel_inherit(thief, owner);
}

void weft__job_finish(weft__job *job, weft_task *owner) {
    weft__check(job->thieves > 0);
    if (weft__tracing()) weft__timeline_thief_ends();
    weft__race_release(&job->thieves);
    weft__chaos();
    if (atomic_fetch_sub(&job->thieves, 1) == 1) weft__wake(owner);
}

/* Waits until the owner's jobs are old enough to steal. The worker keeps the offer meanwhile, so an
 * owner that runs many short loops in a row does not queue a new offer for each. */
static void await_steal_delay(const weft_task *owner) {
    for (int delays = 0; delays < MOST_DELAYS; delays++) {
        uint64_t now = weft__cpu_ticks();
        if (now - weft__relaxed_load(&owner->jobs.listed_at) >= STEAL_DELAY_TICKS) return;
        while (weft__cpu_ticks() - now < STEAL_DELAY_TICKS) weft__cpu_relax();
    }
}

weft_task *weft__jobs_steal(weft__thread *worker, weft_task *owner) {
    /* A promoted offer stays batch work for as long as its owner waits. */
    bool waits =
        weft__relaxed_load(&owner->wait.what) || weft__relaxed_load(&owner->jobs.is_polling);
    weft__level level = waits ? owner->jobs.offer.level : WEFT__LEVEL_OFFER;
    await_steal_delay(owner);
    size_t stack_size = weft__relaxed_load(&weft__job_stack_size.value);
    weft_task *thief = weft__task_new(worker, WEFT__TASK_JOB, stack_size);
    weft__chaos();

    weft__spin_lock(&owner->jobs.lock);
    weft__job *job = thief ? oldest_with_work(owner) : NULL;
    if (job) job->type->split(job, owner, thief);
    bool more = owner->jobs.is_offered = job && oldest_with_work(owner);
    weft__spin_unlock(&owner->jobs.lock);

    if (more) {
        weft__queue_push(worker, &owner->jobs.offer, level);
        if (weft__cpu_ticks() - weft__relaxed_load(&owner->jobs.listed_at) > LONG_LIVED_TICKS)
            weft__cores_recruit();
    }
    if (weft__tracing() && job) weft__timeline_steal_job(owner);
    if (thief && !job) weft__task_end(worker, thief);
    return job ? thief : NULL;
}

bool weft__job_hand_over(weft_task *self, weft__job *job) {
    bool workers_are_scarce = 2 * weft__workers_locked() >= weft__workers_limit();
    if (workers_are_scarce || !weft__fibers_are_few() || !weft__host_work.running ||
        weft__job_is_from_parent_process(job))
        return false;
    weft__thread *thread = self->thread;
    weft__critical_begin(thread);
    weft_task *thief =
        weft__task_new(thread, WEFT__TASK_JOB, weft__relaxed_load(&weft__job_stack_size.value));
    weft__spin_lock(&self->jobs.lock);
    bool had_thieves = job->thieves > 0; /* first, since they may end at any time */
    bool splits = thief && job->type->can_split(job);
    if (splits) job->type->split(job, self, thief);
    weft__spin_unlock(&self->jobs.lock);
    if (splits) {
        weft__queue_count_interactive(thief, -1); /* it is not running yet */
        weft__queue_push(thread, &thief->work, WEFT__LEVEL_NEW);
    } else if (thief) {
        weft__task_end(thread, thief);
    }
    weft__critical_end(thread);
    return splits || had_thieves;
}

/* ---- Shared forks. ---- */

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

static bool can_split(const weft__job *job) { return !job->stolen; }

void weft__fork_unlist(weft_task *owner, weft__job *job) {
    weft__check(weft__spin_is_held(&owner->jobs.lock) && owner->jobs.listed_forks > 0);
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
    weft__job_enlist(job, ((weft__shared_fork *)job)->number, owner, thief);
}

const weft__job_type weft__fork_type = {can_split, split};

void weft__fork_list(weft_task *self, weft_job *job) {
    weft__job *shared = (weft__job *)job;
    weft__job_init(shared, &weft__fork_type, self);
    ((weft__shared_fork *)shared)->number = ++self->jobs.last_number;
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
