/* Calling one particular worker to a static loop. Its mailbox is open only while it runs no task
 * and has chosen none, so mail is never kept waiting. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/run/core.h"

typedef struct weft__loop weft__loop;

#define WEFT__MAILBOX_CLOSED ((weft__loop *)0)
#define WEFT__MAILBOX_OPEN ((weft__loop *)1)

/* On the worker. Nobody else changes a closed mailbox. */
static inline void weft__mailbox_open(weft__thread *worker) {
    if (weft__relaxed_load(&worker->mail) == WEFT__MAILBOX_CLOSED)
        worker->mail = WEFT__MAILBOX_OPEN;
}

static inline bool weft__mailbox_is_full(const weft__thread *worker) {
    return (uintptr_t)worker->mail > (uintptr_t)WEFT__MAILBOX_OPEN;
}

/* On the worker. Returns the loop that was in it, or NULL. */
static inline weft__loop *weft__mailbox_close(weft__thread *worker) {
    if (weft__relaxed_load(&worker->mail) == WEFT__MAILBOX_CLOSED) return NULL;
    weft__loop *loop = atomic_exchange(&worker->mail, WEFT__MAILBOX_CLOSED);
    return loop == WEFT__MAILBOX_OPEN ? NULL : loop;
}

/* In a critical section. False if the worker is busy, or NULL. A worker looks into its mailbox
 * after it has listed itself as resting, so one of the two sees the other. */
static inline bool weft__mailbox_send(weft__thread *worker, weft__loop *loop) {
    weft__loop *open = WEFT__MAILBOX_OPEN;
    if (!worker || !atomic_compare_exchange_strong(&worker->mail, &open, loop)) return false;
    if (worker->is_idle) weft__core_wake_worker(worker);
    return true;
}

/* loop_static.c, in a critical section: a task for that part of the loop. If there is no stack for
 * one, it is NULL and the part is left to the caller. */
weft_task *weft__loop_part(weft__thread *thread, weft__loop *loop, int part);
