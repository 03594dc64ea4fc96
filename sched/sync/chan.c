/* Making channels, and sending, receiving and closing. Any thread may, under the channel's lock. */
#include "sched/sync/chan.h"
#include "base/runtime/memory.h"
#include "base/util/hash.h"
#include "sched/run/call.h"
#include "sched/thread/world.h"
#include <weft/error.h>
#include <weft/runtime.h>

static const size_t LARGEST_CAPACITY = (size_t)1 << 32;

int weft_chan_new(weft_chan **chan, size_t capacity) {
    if (!chan) return weft_fail(WEFT_EINVAL, "there is no place for the new channel");
    if (capacity > LARGEST_CAPACITY)
        return weft_fail(WEFT_ENOMEM, "a channel holds at most %zu values", LARGEST_CAPACITY);
    weft_chan *made = weft__alloc(sizeof *made + capacity * sizeof(void *));
    if (!made) return WEFT_ENOMEM;
    made->capacity = capacity;
    weft__relaxed_store(&made->process_generation, weft__process_generation);
    if (capacity > 0) weft__root_range_add(&made->held, made->buffer, capacity * sizeof(void *));
    *chan = made;
    return 0;
}

/* A waiter that gives up goes back to its channel to leave the queue. But its partner may just have
 * completed the exchange, and freed the channel. So the waiter first takes one of these locks,
 * which outlive every channel, and goes back only if it is still unclaimed. Freeing claims all the
 * waiters, and then takes the same lock. These locks come before the channels' own. */
enum { WITHDRAWAL_BITS = 6 };
static struct { alignas(WEFT__CACHE_LINE) weft__spin lock; } withdrawals[1 << WITHDRAWAL_BITS];

static weft__spin *withdrawal_lock_of(const weft_chan *chan) {
    return &withdrawals[weft__fibonacci_hash((uintptr_t)chan) >> (64 - WITHDRAWAL_BITS)].lock;
}

bool weft__exchange_withdraw(weft__waiter *waiter, void *arg) {
    weft_chan *chan = arg;
    bool is_queued = false;
    weft__spin_lock(withdrawal_lock_of(chan));
    if (!weft__waiter_is_claimed(waiter)) {
        weft__chaos();
        weft__spin_lock(&chan->lock);
        is_queued = !weft__waiter_is_claimed(waiter);
        if (is_queued)
            weft__list_remove(weft__exchange_queue((weft__exchange *)waiter), &waiter->link);
        weft__spin_unlock(&chan->lock);
    }
    weft__spin_unlock(withdrawal_lock_of(chan));
    return is_queued;
}

void weft_chan_free(weft_chan *chan) {
    if (!chan) return;
    weft_chan_close(chan);
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, withdrawal_lock_of(chan));
    weft__critical_unlock(thread, withdrawal_lock_of(chan));
    if (chan->capacity > 0) weft__root_range_remove(&chan->held);
    weft__free(chan);
}

static weft__spin inheriting;

/* At its first use in a forked child. Its waiters are gone, and if one was changing it just then,
 * its values cannot be trusted. */
void weft__chan_inherit(weft_chan *chan) {
    weft__spin_lock(&inheriting);
    if (chan->process_generation != weft__process_generation) {
        if (weft__spin_is_held(&chan->lock)) {
            chan->closed = true;
            chan->count = 0;
            weft__spin_unlock(&chan->lock);
        }
        chan->senders = chan->receivers = (weft__list){0};
        chan->process_generation = weft__process_generation;
    }
    weft__spin_unlock(&inheriting);
}

static void release_locks(void) {
    weft__spin_unlock(&inheriting);
    for (int index = 0; index < 1 << WITHDRAWAL_BITS; index++)
        weft__spin_unlock(&withdrawals[index].lock);
}

WEFT__ATFORK(.child = release_locks)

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

/* Claims the oldest exchange of a queue that can still happen, if there is one. */
static weft__exchange *claim(weft__list *queue, weft__list *claimed) {
    for (weft__exchange *other; (other = (weft__exchange *)queue->first);) {
        weft__exchange *nobody = NULL;
        if (!other->winner || atomic_compare_exchange_strong(other->winner, &nobody, other)) {
            weft__waiter_claim(&other->waiter, queue, claimed);
            return other;
        }
        /* Its select is over, and may return as soon as it sees the exchange claimed. */
        weft__list_take(queue);
        other->waiter.claimed = true;
    }
    return NULL;
}

static inline bool try_send(weft_chan *chan, void *value, weft__list *claimed) {
    if (chan->closed) return false;
    weft__exchange *receiver = claim(&chan->receivers, claimed);
    if (receiver) {
        receiver->value = value;
        receiver->done = true;
    } else if (chan->count < chan->capacity) {
        put(chan, value);
    } else {
        return false;
    }
    return true;
}

static inline bool try_receive(weft_chan *chan, void **value, weft__list *claimed) {
    weft__exchange *sender = claim(&chan->senders, claimed);
    if (sender) sender->done = true;
    if (chan->count == 0) {
        if (sender) *value = sender->value;
        return sender;
    }
    *value = take(chan);
    if (sender) put(chan, sender->value);
    return true;
}

bool weft__exchange_try(weft__exchange *exchange, weft__list *claimed) {
    weft_chan *chan = exchange->chan;
    exchange->done = exchange->sends ? try_send(chan, exchange->value, claimed)
                                     : try_receive(chan, &exchange->value, claimed);
    return exchange->done || chan->closed;
}

int weft__exchange_result(const weft__exchange *exchange) {
    if (exchange->done) return 0;
    return weft__fail_literal(WEFT_ECLOSED, exchange->sends
                                                ? "cannot send on a closed channel"
                                                : "cannot receive from a closed channel");
}

static inline int pass(weft_chan *chan, bool sends, void **value, uint64_t deadline) {
    if (!chan) return weft_fail(WEFT_EINVAL, "there is no channel");
    int error = 0;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__exchange own = {{.task = self}, chan, sends ? *value : NULL, sends};
    weft__list claimed = {0};

    weft__critical_begin(self->thread);
    weft__chan_lock(chan);
    bool waits = !weft__exchange_try(&own, &claimed);
    if (waits) weft__list_append(weft__exchange_queue(&own), &own.waiter.link);
    weft__critical_unlock(self->thread, &chan->lock);
    weft__waiters_release(&claimed);

    const char *what = sends ? "a receiver on channel" : "a sender on channel";
    if (waits)
        error = weft__waiter_wait(&own.waiter, what, chan, weft__exchange_withdraw, deadline);
    if (!error) error = weft__exchange_result(&own);
    if (!error && value) *value = own.value;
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
    weft__thread *thread = weft__critical_begin_any();
    weft__list claimed = {0};
    weft__chan_lock(chan);
    chan->closed = true;
    while (claim(&chan->senders, &claimed) || claim(&chan->receivers, &claimed)) {
    }
    weft__critical_unlock(thread, &chan->lock);
    weft__waiters_release(&claimed);
}
