/* Channels. A value passes straight to a waiting receiver. Senders wait only while the buffer is
 * full, and receivers only while it is empty. */
#include "base/memory.h"
#include "sched/call.h"
#include "sched/held.h"
#include "sched/suspend.h"
#include "sched/world.h"
#include <weft/chan.h>
#include <weft/error.h>
#include <weft/runtime.h>

static const size_t LARGEST_CAPACITY = (size_t)1 << 32;

struct weft_chan {
    weft__spin lock; /* over all of it */
    bool closed;
    weft__list senders, receivers;
    size_t capacity, first, count;
    weft__held held;
    void *buffer[]; /* an empty slot is NULL, so that it keeps nothing alive */
};

/* One send or receive, on its task's stack. */
typedef struct transfer {
    weft__waiter waiter;
    weft__list *queue; /* where it waits */
    void *value;
    bool done; /* as against turned away by closing */
} transfer;

int weft_chan_new(weft_chan **chan, size_t capacity) {
    if (!chan) return weft_fail(WEFT_EINVAL, "there is no place for the new channel");
    if (capacity > LARGEST_CAPACITY)
        return weft_fail(WEFT_ENOMEM, "a channel holds at most %zu values", LARGEST_CAPACITY);
    weft_chan *made = weft__alloc(sizeof *made + capacity * sizeof(void *));
    if (!made) return WEFT_ENOMEM;
    made->capacity = capacity;
    if (capacity > 0) weft__held_add(&made->held, made->buffer, capacity * sizeof(void *));
    *chan = made;
    return 0;
}

void weft_chan_free(weft_chan *chan) {
    if (chan && chan->capacity > 0) weft__held_remove(&chan->held);
    weft__free(chan);
}

static void put(weft_chan *chan, void *value) {
    size_t at = chan->first + chan->count++;
    chan->buffer[at < chan->capacity ? at : at - chan->capacity] = value;
}

static void *take(weft_chan *chan) {
    void *value = chan->buffer[chan->first];
    chan->buffer[chan->first] = NULL;
    if (++chan->first == chan->capacity) chan->first = 0;
    chan->count--;
    return value;
}

/* Completes the oldest transfer of a queue, if there is one. */
static transfer *meet(weft__list *queue, weft__list *claimed) {
    transfer *other = (transfer *)queue->first;
    if (!other) return NULL;
    weft__waiter_claim(&other->waiter, queue, claimed);
    other->done = true;
    return other;
}

static bool try_send(weft_chan *chan, transfer *own, weft__list *claimed) {
    if (chan->closed) return false;
    transfer *receiver = meet(&chan->receivers, claimed);
    if (receiver)
        receiver->value = own->value;
    else if (chan->count < chan->capacity)
        put(chan, own->value);
    else
        return false;
    return true;
}

static bool try_receive(weft_chan *chan, transfer *own, weft__list *claimed) {
    const transfer *sender = meet(&chan->senders, claimed);
    if (chan->count == 0) {
        if (sender) own->value = sender->value;
        return sender;
    }
    own->value = take(chan);
    if (sender) put(chan, sender->value);
    return true;
}

static void withdraw(weft__waiter *waiter, void *chan) {
    (void)chan;
    weft__list_remove(((transfer *)waiter)->queue, &waiter->link);
}

static inline int pass(weft_chan *chan, bool sends, void **value, uint64_t deadline) {
    if (!chan) return weft_fail(WEFT_EINVAL, "there is no channel");
    int error = 0;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    transfer own = {
        {.task = self}, sends ? &chan->senders : &chan->receivers, sends ? *value : NULL};
    weft__list claimed = {0};

    weft__critical_lock(self->thread, &chan->lock);
    own.done = sends ? try_send(chan, &own, &claimed) : try_receive(chan, &own, &claimed);
    bool waits = !own.done && !chan->closed;
    if (waits) weft__list_append(own.queue, &own.waiter.link);
    weft__critical_unlock(self->thread, &chan->lock);
    weft__waiters_release(&claimed);

    const char *what = sends ? "a receiver on channel" : "a sender on channel";
    if (waits && !weft__waiter_wait(&own.waiter, what, chan, &chan->lock, withdraw, deadline))
        error = weft_fail(WEFT_ETIMEDOUT, "the channel was not ready by the deadline");
    else if (!own.done)
        error = weft_fail(WEFT_ECLOSED, "cannot %s a closed channel",
                          sends ? "send on" : "receive from");
    else if (value)
        *value = own.value;
    weft__leave(self);
    return error;
}

int weft_chan_send_until(weft_chan *chan, void *value, uint64_t deadline) {
    return pass(chan, true, &value, deadline);
}

int weft_chan_recv_until(weft_chan *chan, void **value, uint64_t deadline) {
    return pass(chan, false, value, deadline);
}

int weft_chan_send(weft_chan *chan, void *value) {
    return weft_chan_send_until(chan, value, WEFT_FOREVER);
}

int weft_chan_recv(weft_chan *chan, void **value) {
    return weft_chan_recv_until(chan, value, WEFT_FOREVER);
}

void weft_chan_close(weft_chan *chan) {
    if (!chan) return;
    weft__thread *thread = weft__thread_self();
    weft__list claimed = {0};
    weft__critical_lock(thread, &chan->lock);
    chan->closed = true;
    weft__list *queue = chan->senders.first ? &chan->senders : &chan->receivers;
    while (queue->first) weft__waiter_claim(weft__waiter_of(queue->first), queue, &claimed);
    weft__critical_unlock(thread, &chan->lock);
    weft__waiters_release(&claimed);
}
