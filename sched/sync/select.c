/* Waiting on several channels. It locks them all, in order of address, and if none is ready leaves
 * an exchange in each. The first thread to set the winner completes one, and the rest are
 * withdrawn. */
#include "base/util/hash.h"
#include "sched/run/call.h"
#include "sched/sync/chan.h"
#include "sched/thread/world.h"
#include <weft/error.h>
#include <weft/runtime.h>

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
