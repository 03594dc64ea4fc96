/* Mailboxes, which give work to one particular worker, as a static loop does. A worker's mailbox is
 * open only while the worker has no task, so a message never waits behind one. `mailbox` holds
 * CLOSED, OPEN or a message. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/run/core.h"

/* One message may be sent to many workers. Its sender keeps it until all have received it. */
typedef struct weft__message {
    /* On the worker, in a critical section: the task that it is to run, or NULL. */
    weft_task *(*receive)(struct weft__message *message, weft__thread *worker);
} weft__message;

#define WEFT__MAILBOX_CLOSED ((weft__message *)0)
#define WEFT__MAILBOX_OPEN ((weft__message *)1)

/* On the worker. No other thread changes a closed mailbox. */
static inline void weft__mailbox_open(weft__thread *worker) {
    if (weft__relaxed_load(&worker->mailbox) == WEFT__MAILBOX_CLOSED)
        worker->mailbox = WEFT__MAILBOX_OPEN;
}

static inline bool weft__mailbox_is_full(const weft__thread *worker) {
    return (uintptr_t)worker->mailbox > (uintptr_t)WEFT__MAILBOX_OPEN;
}

/* On the worker. Returns the message that was in it, or NULL. */
static inline weft__message *weft__mailbox_close(weft__thread *worker) {
    if (weft__relaxed_load(&worker->mailbox) == WEFT__MAILBOX_CLOSED) return NULL;
    weft__message *message = atomic_exchange(&worker->mailbox, WEFT__MAILBOX_CLOSED);
    return message == WEFT__MAILBOX_OPEN ? NULL : message;
}

/* In a critical section. False if the worker is busy or `worker` is NULL. A worker checks its
 * mailbox after it has joined the idle list, so either it sees the message or the sender sees that
 * it is idle. */
static inline bool weft__mailbox_send(weft__thread *worker, weft__message *message) {
    weft__message *open = WEFT__MAILBOX_OPEN;
    if (!worker || !atomic_compare_exchange_strong(&worker->mailbox, &open, message)) return false;
    if (worker->is_idle) weft__core_wake_worker(worker);
    return true;
}
