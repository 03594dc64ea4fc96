/* Suspending and waking, on which every wait of a task or a plain thread is built. A wake-up that
 * arrives before the suspension is remembered, and one may be left over from an earlier wait. So
 * weft__suspend can return spuriously, and every waiter tests its own condition in a loop. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/thread/task_record.h"

/* Waits for weft__wake or the deadline, and returns 0. If the deadline has already passed or the
 * task is canceled, it returns WEFT_ETIMEDOUT or WEFT_ECANCELED at once, without setting
 * weft_last_error. `what`, a string literal, and `object` describe the wait in dumps and traces. */
int weft__suspend(weft_task *self, const char *what, const void *object, uint64_t deadline);

/* The same with no deadline, ignoring cancellation. */
void weft__suspend_uninterruptibly(weft_task *self, const char *what, const void *object);

/* weft_yield for a thief between two chunks of a loop: only tasks may take its place. */
void weft__give_way(weft_task *self);

/* Sets weft_last_error for one of those two errors, and returns the error. */
int weft__wait_failed(int error, const char *what);

/* Any thread may call it, holding no spin lock except a `tree.lock` (cancel.h). It is harmless if
 * the task has already ended. */
void weft__wake(weft_task *task);

/* For a dump. */
typedef enum {
    WEFT__NOT_WAITING, /* also in weft__suspend, before the wait begins and after it ends */
    WEFT__WAITING,
    WEFT__WOKEN, /* a wake-up has come, perhaps before any wait, and the task has not yet used it */
} weft__wait_phase;
weft__wait_phase weft__suspend_phase(const weft_task *task);

/* Marks the task as suspended, once its worker has left its stack. False if the task was woken
 * meanwhile, and the worker must queue it again. */
bool weft__suspend_commit(weft_task *task);

/* For trim.c, on the service thread. Marking succeeds if the task is suspended, and a wake-up
 * erases the mark. Holding succeeds if the task is still marked. A held task does not run, even if
 * it is woken, until it is let go. */
bool weft__suspend_mark(weft_task *task);
bool weft__suspend_hold(weft_task *task);
void weft__suspend_let_go(weft_task *task);

/* ---- Waiters: entries in the wait queue of a channel or an address, on the waiting task's stack.
 * ----
 *
 * Waking has two steps. The waker claims the waiter under the queue's lock, and releases it after
 * unlocking, because a released task may free the queue at once. */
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

/* After unlocking the queue: releases and wakes the claimed waiters. */
void weft__waiters_release(weft__list *claimed);

/* 0 once the waiter is released. On a deadline or cancellation it calls withdraw, in a critical
 * section, to take the waiter out of its queue, and fails. If the waiter has been claimed by then,
 * withdraw returns false and the wait succeeds after all. */
int weft__waiter_wait(weft__waiter *waiter, const char *what, void *queue,
                      bool (*withdraw)(weft__waiter *waiter, void *queue), uint64_t deadline);
