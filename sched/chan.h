/* A channel's inside, for plain transfers and for select. */
#pragma once
#include "base/part.h"
#include "sched/held.h"
#include "sched/suspend.h"
#include <weft/chan.h>

/* A value passes straight to a waiting receiver. Senders wait only while the buffer is full, and
 * receivers only while it is empty. */
struct weft_chan {
    weft__spin lock; /* over all of it */
    bool closed;
    _Atomic unsigned fork_depth; /* of the process that last used it */
    weft__list senders, receivers;
    size_t capacity, first, count;
    weft__held held;
    void *buffer[]; /* an empty slot is NULL, so that it keeps nothing alive */
};

void weft__chan_inherit(weft_chan *chan);

/* In a critical section. */
static inline void weft__chan_lock(weft_chan *chan) {
    if (weft__unlikely(chan->fork_depth != weft__fork_depth)) weft__chan_inherit(chan);
    weft__spin_lock(&chan->lock);
}

/* One send or receive, on its task's stack. */
typedef struct weft__transfer {
    weft__waiter waiter;
    weft_chan *chan;
    void *value;
    bool sends;
    bool done; /* as against turned away by closing */
    /* Of a select: whoever sets this from NULL to a transfer may complete that one. */
    struct weft__transfer *_Atomic *winner;
} weft__transfer;

/* Under the channel's lock. True if the transfer need not wait. It may
 * add a waiter to claimed, for the caller to release. */
bool weft__transfer_try(weft__transfer *transfer, weft__list *claimed);

static inline weft__list *weft__transfer_queue(const weft__transfer *transfer) {
    return transfer->sends ? &transfer->chan->senders : &transfer->chan->receivers;
}

/* 0, or WEFT_ECLOSED with its cause. */
int weft__transfer_result(const weft__transfer *transfer);
