/* Handing a task to one particular worker. Its mailbox is open only while it runs no task and has
 * chosen none, so mail is never kept waiting. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/core.h"

#define WEFT__MAIL_CLOSED ((weft_task *)0)
#define WEFT__MAIL_OPEN ((weft_task *)1)

/* On the worker. Nobody else changes a closed mailbox. */
static inline void weft__mail_open(weft__thread *worker) {
    if (weft__peek(&worker->mail) == WEFT__MAIL_CLOSED) worker->mail = WEFT__MAIL_OPEN;
}

static inline bool weft__mail_waits(const weft__thread *worker) {
    return (uintptr_t)worker->mail > (uintptr_t)WEFT__MAIL_OPEN;
}

/* On the worker. Returns the task that was in it, or NULL. */
static inline weft_task *weft__mail_close(weft__thread *worker) {
    if (weft__peek(&worker->mail) == WEFT__MAIL_CLOSED) return NULL;
    weft_task *task = atomic_exchange(&worker->mail, WEFT__MAIL_CLOSED);
    return task == WEFT__MAIL_OPEN ? NULL : task;
}

/* In a critical section. False if the worker is busy, or NULL. A worker looks into its mailbox
 * after it has listed itself as resting, so one of the two sees the other. */
static inline bool weft__mail_send(weft__thread *worker, weft_task *task) {
    weft_task *open = WEFT__MAIL_OPEN;
    if (!worker || !atomic_compare_exchange_strong(&worker->mail, &open, task)) return false;
    if (worker->is_idle) weft__core_summon(worker);
    return true;
}
