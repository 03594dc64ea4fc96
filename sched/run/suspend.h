/* The one way to wait, for tasks and plain threads alike. A wake-up that comes first is kept, and
 * one may be left over from an earlier wait, so every waiter tests its own condition in a loop. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/thread/task_record.h"

/* Waits for weft__wake. Gives WEFT_ETIMEDOUT or WEFT_ECANCELED instead, with no cause set, if the
 * deadline has passed or the task is canceled. what, a literal, and object are for dumps. */
int weft__suspend(weft_task *self, const char *what, const void *object, uint64_t deadline);

/* The same with no deadline, ignoring cancellation. */
void weft__suspend_uninterruptibly(weft_task *self, const char *what, const void *object);

/* Sets the cause for one of those two errors, and returns it. */
int weft__wait_failed(int error, const char *what);

/* From any thread, with no spin lock held but that of sched/run/cancel.h. The task may be one that
 * has ended. */
void weft__wake(weft_task *task);

/* For a dump: whether a task that waits has been woken. */
bool weft__suspend_is_over(const weft_task *task);

/* For the worker, once it has left the task's stack. False if the task was woken meanwhile. */
bool weft__suspend_commit(weft_task *task);

/* ---- A place in the queue of a channel or an address. It lives on the waiter's stack. ----
 *
 * A waker claims it under the queue's lock, and releases it only after unlocking: the waiter may
 * free the queue as soon as it is released. */
typedef struct weft__waiter {
    weft__link link;
    weft_task *task;
    atomic_bool claimed; /* changes under the queue's lock */
    atomic_bool released;
} weft__waiter;

static inline weft__waiter *weft__waiter_of(weft__link *link) {
    return weft__container(link, weft__waiter, link);
}

static inline bool weft__waiter_is_claimed(const weft__waiter *waiter) { return waiter->claimed; }

/* Moves a waiter from a queue to the waker's own list. */
static inline void weft__waiter_claim(weft__waiter *waiter, weft__list *queue,
                                      weft__list *claimed) {
    weft__list_remove(queue, &waiter->link);
    weft__list_append(claimed, &waiter->link);
    weft__relaxed_store(&waiter->claimed, true);
}

void weft__waiters_release(weft__list *claimed);

/* 0 once the waiter is released. On a deadline or cancellation it calls withdraw, in a critical
 * section, to take the waiter out of its queue, and fails. If the waiter has been claimed by then,
 * withdraw returns false and the wait succeeds after all. */
int weft__waiter_wait(weft__waiter *waiter, const char *what, void *queue,
                      bool (*withdraw)(weft__waiter *waiter, void *queue), uint64_t deadline);
