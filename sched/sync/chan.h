/* A channel's inside, for plain exchanges and for select. */
#pragma once
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include "sched/run/suspend.h"
#include "sched/thread/root_range.h"
#include <weft/chan.h>

/* A value passes straight to a waiting receiver. Senders wait only while the buffer is full, and
 * receivers only while it is empty. */
struct weft_chan {
    weft__spin lock; /* over all of it */
    bool closed;
    _Atomic unsigned process_generation; /* of the process that last used it */
    weft__list senders, receivers;
    size_t capacity, first, count;
    weft__root_range held;
    void *buffer[]; /* an empty slot is NULL, so that it keeps nothing alive */
};

void weft__chan_inherit(weft_chan *chan);

static inline void weft__chan_verify(const weft_chan *chan) {
    weft__check(chan->count <= chan->capacity);
    weft__check(!chan->senders.first || (!chan->closed && chan->count == chan->capacity));
    weft__check(!chan->receivers.first || (!chan->closed && chan->count == 0));
}

/* In a critical section. */
static inline void weft__chan_lock(weft_chan *chan) {
    if (weft__unlikely(chan->process_generation != weft__process_generation))
        weft__chan_inherit(chan);
    weft__spin_lock(&chan->lock);
    weft__chan_verify(chan);
}

/* One send or receive, on its task's stack. */
typedef struct weft__exchange {
    weft__waiter waiter;
    weft_chan *chan;
    void *value;
    bool sends;
    bool done; /* as against turned away by closing */
    /* Of a select: whoever sets this from NULL to an exchange may complete that one. */
    struct weft__exchange *_Atomic *winner;
} weft__exchange;

/* Under the channel's lock. True if the exchange need not wait. It may
 * add a waiter to claimed, for the caller to release. */
bool weft__exchange_try(weft__exchange *exchange, weft__list *claimed);

static inline weft__list *weft__exchange_queue(const weft__exchange *exchange) {
    return exchange->sends ? &exchange->chan->senders : &exchange->chan->receivers;
}

/* In a critical section: takes an exchange's waiter out of the channel's queue. False if the waiter
 * had been claimed, in which case the channel may have been freed. */
bool weft__exchange_withdraw(weft__waiter *waiter, void *chan);

/* 0, or WEFT_ECLOSED with its cause. */
int weft__exchange_result(const weft__exchange *exchange);
