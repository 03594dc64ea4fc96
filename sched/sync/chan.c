/* A channel's inside, for plain exchanges and for select. */
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/util/hash.h"
#include "sched/run/call.h"
#include "sched/run/suspend.h"
#include "sched/thread/root_range.h"
#include "sched/thread/world.h"
#include <weft/chan.h>
#include <weft/error.h>
#include <weft/runtime.h>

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

/* Making channels, and sending, receiving and closing. Any thread may, under the channel's lock. */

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

/* Waiting on several channels. It locks them all, in order of address, and if none is ready leaves
 * an exchange in each. The first thread to set the winner completes one, and the rest are
 * withdrawn. */

typedef struct selection {
    weft__exchange *exchanges; /* one for each case */
    size_t count;
    weft_chan **chans; /* each once, in order */
    size_t chan_count;
    weft__exchange *_Atomic winner;
} selection;

static void add_chan(selection *all, weft_chan *chan) {
    size_t at = all->chan_count;
    while (at > 0 && (uintptr_t)all->chans[at - 1] > (uintptr_t)chan) at--;
    if (at > 0 && all->chans[at - 1] == chan) return;
    for (size_t index = all->chan_count++; index > at; index--)
        all->chans[index] = all->chans[index - 1];
    all->chans[at] = chan;
}

/* Tries the cases in a random order, by shuffling as it goes. */
static weft__exchange *try_each(selection *all, uint64_t *random, weft__list *claimed) {
    uint8_t order[WEFT_SELECT_MAX];
    for (size_t index = 0; index < all->count; index++) order[index] = (uint8_t)index;
    for (size_t left = all->count; left > 0; left--) {
        size_t pick = (weft__random(random) >> 32) * left >> 32;
        weft__exchange *exchange = &all->exchanges[order[pick]];
        if (exchange->chan && weft__exchange_try(exchange, claimed)) return exchange;
        order[pick] = order[left - 1];
    }
    return NULL;
}

static weft__exchange *try_or_queue(weft__thread *thread, selection *all) {
    weft__list claimed = {0};
    weft__critical_begin(thread);
    for (size_t index = 0; index < all->chan_count; index++) weft__chan_lock(all->chans[index]);
    weft__exchange *ready = try_each(all, &thread->fairness.random, &claimed);
    for (weft__exchange *each = all->exchanges; !ready && each < all->exchanges + all->count;
         each++)
        if (each->chan) weft__list_append(weft__exchange_queue(each), &each->waiter.link);
    for (size_t index = 0; index < all->chan_count; index++)
        weft__spin_unlock(&all->chans[index]->lock);
    weft__critical_end(thread);
    weft__waiters_release(&claimed);
    return ready;
}

static int await_winner(weft_task *self, selection *all, uint64_t deadline) {
    static const char WHAT[] = "a case of select";
    int error = 0;
    while (!error && !all->winner) error = weft__suspend(self, WHAT, NULL, deadline);
    /* Giving up is winning with an exchange that is none of the cases. */
    weft__exchange *winner = NULL;
    if (!atomic_compare_exchange_strong(&all->winner, &winner, all->exchanges + all->count)) {
        while (!winner->waiter.released) weft__suspend_uninterruptibly(self, WHAT, NULL);
        error = 0;
    }
    for (weft__exchange *each = all->exchanges; each < all->exchanges + all->count; each++) {
        if (!each->chan || each == winner) continue;
        weft__critical_begin(self->thread);
        weft__exchange_withdraw(&each->waiter, each->chan);
        weft__critical_end(self->thread);
    }
    return error ? weft__wait_failed(error, WHAT) : 0;
}

static int choose(weft_task *self, weft_select_case *cases, size_t count, size_t *chosen,
                  uint64_t deadline) {
    selection all = {__builtin_alloca((count + 1) * sizeof *all.exchanges), count,
                     __builtin_alloca((count + 1) * sizeof *all.chans)};
    for (size_t index = 0; index < count; index++) {
        const weft_select_case *given = &cases[index];
        all.exchanges[index] = (weft__exchange){{.task = self},
                                                given->chan,
                                                given->send ? given->value : NULL,
                                                given->send,
                                                .winner = &all.winner};
        if (given->chan) add_chan(&all, given->chan);
    }
    const weft__exchange *ready = try_or_queue(self->thread, &all);
    if (!ready) {
        int error = await_winner(self, &all, deadline);
        if (error) return error;
        ready = all.winner;
    }
    *chosen = (size_t)(ready - all.exchanges);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no cases, none is ready */
    if (ready->done) cases[*chosen].value = ready->value;
    return weft__exchange_result(ready);
}

int weft_select_until(weft_select_case *cases, size_t count, size_t *chosen, uint64_t deadline) {
    if (!chosen || (!cases && count > 0))
        return weft_fail(WEFT_EINVAL, "select needs cases, and a place for the chosen one");
    if (count > WEFT_SELECT_MAX)
        return weft_fail(WEFT_EINVAL, "select takes at most %d cases, not %zu", WEFT_SELECT_MAX,
                         count);
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    error = choose(self, cases, count, chosen, deadline);
    weft__leave(self);
    return error;
}

int weft_select(weft_select_case *cases, size_t count, size_t *chosen) {
    return weft_select_until(cases, count, chosen, WEFT_FOREVER);
}
