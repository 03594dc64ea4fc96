/* Requesting cancellation, and waking the tasks that it affects. cancel.h describes the tree. */
#include "sched/run/cancel.h"
#include "base/os/race.h"
#include "sched/run/call.h"
#include "sched/run/job.h"
#include "sched/run/parker.h"
#include "sched/run/service.h"
#include "sched/run/suspend.h"
#include "sched/thread/world.h"
#include <weft/cancel.h>
#include <weft/error.h>

alignas(WEFT__CACHE_LINE) _Atomic uint64_t weft__cancel_epoch = 1;
static weft_task *_Atomic undelivered;
static _Atomic unsigned requesting; /* how many threads may be about to add to `undelivered` */

static unsigned shields_of(uint64_t key) { return key & UINT8_MAX; }

/* Whether the job with that key is the canceled job `oldest`, or a newer one under the same
 * shields. */
static bool is_among(uint64_t key, uint64_t oldest) {
    return oldest && key >= oldest && shields_of(key) == shields_of(oldest);
}

/* The task whose cancellation reaches `self` unless `self` has a shield, or NULL. */
static const weft_task *find_canceled(const weft_task *self) {
    if (self->cancel.is_requested || self->cancel.oldest_job[false]) return self;
    for (const weft_task *child = self, *above; (above = child->cancel.parent); child = above) {
        uint64_t key = child->kind == WEFT__TASK_JOB ? child->thief.job_key : 0;
        bool is_shielded = shields_of(key) > 0;
        if (is_among(key, above->cancel.oldest_job[is_shielded])) return above;
        if (is_shielded) break;
        if (above->cancel.is_requested) return above;
    }
    return NULL;
}

bool weft__canceled_slowly(weft_task *self) {
    uint64_t epoch = weft__cancel_epoch, shielded_job = self->cancel.oldest_job[true];
    const weft_task *canceled = shielded_job ? self : find_canceled(self);
    if (!canceled) self->cancel.epoch = epoch;
    if (!canceled || self->cancel.shields > shields_of(shielded_job)) return false;
    weft__race_acquire(&canceled->cancel);
    return true;
}

/* No ancestor can be unlinking itself meanwhile, because each outlives its children. */
void weft__cancel_link(weft_task *self) {
    weft__thread *thread = self->thread;
    for (weft_task *child = self; child->cancel.parent; child = child->cancel.parent) {
        weft__critical_lock(thread, &child->cancel.parent->tree.lock);
        if (!weft__relaxed_load(&child->cancel.is_linked))
            weft__list_append(&child->cancel.parent->tree.children, &child->tree.sibling);
        weft__relaxed_store(&child->cancel.is_linked, true);
        weft__critical_unlock(thread, &child->cancel.parent->tree.lock);
    }
    self->cancel.may_wait = true;
}

void weft__cancel_unlink(weft_task *self) {
    if (weft__relaxed_load(&self->cancel.is_linked)) {
        weft__critical_lock(self->thread, &self->cancel.parent->tree.lock);
        weft__list_remove(&self->cancel.parent->tree.children, &self->tree.sibling);
        weft__relaxed_store(&self->cancel.is_linked, false);
        weft__critical_unlock(self->thread, &self->cancel.parent->tree.lock);
    }
    self->cancel.may_wait = false;
    self->cancel.parent = NULL;
}

bool weft__cancel_may_be_undelivered(const weft_task *task) {
    return requesting > 0 || task->cancel.is_undelivered;
}

/* Makes running tasks look again, and has the task and its descendants woken. The caller has
 * counted itself in `requesting`, which this undoes. If the record is reused before delivery, its
 * next task only gets a spurious wake-up. */
static void announce(weft_task *task) {
    weft__cancel_epoch++;
    if (!atomic_exchange(&task->cancel.is_undelivered, true)) {
        weft_task *first = undelivered;
        do task->tree.next_undelivered = first;
        while (!atomic_compare_exchange_weak(&undelivered, &first, task));
    }
    requesting--;
    weft__service_ask(WEFT__PENDING_CANCEL);
    /* A plain thread, or the task that called fork() in a child, may be waiting while there is no
     * service thread to wake it. */
    if (task->kind != WEFT__TASK_THREAD && weft__process_generation == 0) return;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->own == task) weft__parker_signal(thread, WEFT__INTERRUPTED);
}

/* It takes no lock and keeps errno, so a signal handler may call it. */
void weft_cancel(weft_task *task) {
    if (!task || task->cancel.is_requested) return;
    weft__race_release(&task->cancel);
    requesting++;
    if (atomic_exchange(&task->cancel.is_requested, true))
        requesting--;
    else
        announce(task);
}

void weft__cancel_jobs(weft_task *owner, uint64_t key) {
    weft__race_release(&owner->cancel);
    _Atomic uint64_t *slot = &owner->cancel.oldest_job[shields_of(key) > 0];
    uint64_t oldest = *slot;
    do {
        if (oldest && oldest <= key) return;
    } while (!atomic_compare_exchange_weak(slot, &oldest, key));
    requesting++;
    announce(owner);
}

/* Lowers *next to the least key of the list's forks that are among the canceled ones. */
static void find_next_fork(const weft__list *jobs, uint64_t oldest, uint64_t *next) {
    for (const weft__link *link = jobs->first; link; link = link->next) {
        const weft__shared_fork *fork = (const weft__shared_fork *)link;
        if (fork->job.type != &weft__fork_type) continue;
        uint64_t key = weft__job_key(&fork->job, fork->number);
        if (is_among(key, oldest) && (!*next || key < *next)) *next = key;
    }
}

void weft__cancel_pass_on(weft_task *self, uint64_t key) {
    uint64_t next = 0;
    weft__critical_lock(self->thread, &self->jobs.lock);
    find_next_fork(&self->jobs.list, key, &next);
    find_next_fork(&self->jobs.stolen_forks, key, &next);
    weft__critical_unlock(self->thread, &self->jobs.lock);
    atomic_compare_exchange_strong(&self->cancel.oldest_job[shields_of(key) > 0], &key, next);
}

static void wake_tree(weft_task *task) {
    weft__wake(task);
    weft__spin_lock(&task->tree.lock);
    for (weft__link *link = task->tree.children.first; link; link = link->next)
        wake_tree(weft__container(link, weft_task, tree.sibling));
    weft__spin_unlock(&task->tree.lock);
}

void weft__cancel_deliver(void) {
    for (weft_task *task = atomic_exchange(&undelivered, NULL), *next; task; task = next) {
        next = task->tree.next_undelivered;
        task->cancel.is_undelivered = false;
        wake_tree(task);
    }
}

bool weft_canceled(void) {
    const weft__thread *thread = weft__thread_self();
    return thread && weft__canceled(thread->task);
}

/* A fork records whether it is shielded when it is shared, so earlier forks are shared first. */
void weft__shield_change(weft_task *self, int change) {
    weft__forks_mark(self);
    self->cancel.shields += change;
}

int weft_cancel_hold(void) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__shield_change(self, 1);
    weft__leave(self);
    return 0;
}

void weft_cancel_release(void) {
    const weft__thread *thread = weft__thread_self();
    if (thread && thread->task->cancel.shields > 0) weft__shield_change(thread->task, -1);
}

bool weft_cancel_clear(void) {
    const weft__thread *thread = weft__thread_self();
    if (!thread || !atomic_exchange(&thread->task->cancel.is_requested, false)) return false;
    weft__race_acquire(&thread->task->cancel);
    return true;
}

static void forget_undelivered(void) {
    undelivered = NULL;
    requesting = 0;
}

WEFT__ATFORK(.child = forget_undelivered)
