/* Parking on an address. A bucket lists one queue for each address, so that a crowd on one address
 * does not slow its neighbours. A queue is kept in its first waiter, and passed on as that leaves.
 * All of that is under the bucket's lock, and no thread holds two. */
#include "sched/sync/park.h"
#include "base/runtime/check.h"
#include "base/util/hash.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/suspend.h"
#include "sched/thread/world.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

enum { BUCKET_BITS = 10 };

/* A reservation idles a lock until its waiter runs, so a busy one should see few of them. */
enum { FEW_TRIES = 4, PATIENCE_NS = 1000000 };

typedef struct parked {
    weft__waiter waiter;
    const void *address;
    weft__list queue;     /* of the first only: all waiters on the address, itself included */
    struct parked *other; /* of the first only: the first on the bucket's next address */
} parked;

typedef struct bucket {
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    parked *first;
} bucket;

static bucket buckets[1 << BUCKET_BITS];

static bucket *bucket_of(const void *address) {
    return &buckets[weft__fibonacci_hash((uintptr_t)address) >> (64 - BUCKET_BITS)];
}

/* The pointer to the address's first waiter, or the NULL that ends the bucket. */
static parked **find(const void *address) {
    parked **first = &bucket_of(address)->first;
    while (*first && (*first)->address != address) first = &(*first)->other;
    return first;
}

/* After waiters have left the queue: moves it to whichever is first now. */
static void settle(parked **first) {
    parked *old = *first, *heir = (parked *)old->queue.first;
    if (heir && heir != old) {
        heir->queue = old->queue;
        heir->other = old->other;
    }
    *first = heir ? heir : old->other;
}

static bool withdraw(weft__waiter *waiter, void *address) {
    weft__spin *lock = &bucket_of(address)->lock;
    weft__spin_lock(lock);
    bool is_queued = !weft__waiter_is_claimed(waiter);
    if (is_queued) {
        parked **first = find(address);
        weft__list_remove(&(*first)->queue, &waiter->link);
        settle(first);
    }
    weft__spin_unlock(lock);
    return is_queued;
}

/* Under the bucket's lock. */
static void enqueue(parked *own) {
    parked **first = find(own->address);
    if (!*first) *first = own;
    weft__list_append(&(*first)->queue, &own->waiter.link);
}

static int park(weft_task *self, void *key, const _Atomic uint32_t *address, uint32_t expected,
                const char *what, uint64_t deadline) {
    parked own = {{.task = self}, key};
    weft__spin *lock = &bucket_of(key)->lock;
    weft__critical_lock(self->thread, lock);
    bool waits = *address == expected;
    if (waits) enqueue(&own);
    weft__critical_unlock(self->thread, lock);
    weft__chaos();
    return waits ? weft__waiter_wait(&own.waiter, what, key, withdraw, deadline) : 0;
}

int weft__park_and_call(const void *key, void (*queued)(void *arg), void *arg, const char *what,
                        uint64_t deadline) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    parked own = {{.task = self}, key};
    weft__spin *lock = &bucket_of(key)->lock;
    weft__critical_lock(self->thread, lock);
    enqueue(&own);
    weft__critical_unlock(self->thread, lock);
    queued(arg);
    weft__chaos();
    error = weft__waiter_wait(&own.waiter, what, (void *)key, withdraw, deadline);
    weft__leave(self);
    return error;
}

int weft__park_at(const uint32_t *key, const _Atomic uint32_t *address, uint32_t expected,
                  const char *what, const uint64_t *deadline) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) {
        weft__futex_yield(); /* a firm caller keeps trying */
        return deadline ? error : 0;
    }
    if (!deadline) weft__shield_change(self, 1);
    error = park(self, (void *)key, address, expected, what, deadline ? *deadline : WEFT_FOREVER);
    if (!deadline) weft__shield_change(self, -1);
    weft__leave(self);
    return error;
}

int weft__contend(weft__contender *self, const _Atomic uint32_t *word, uint32_t seen,
                  const char *what, const uint64_t *deadline) {
    int error = weft__park_at(weft__contenders(word, self->reserved), word, seen, what, deadline);
    if (++self->tries == 2) self->since = weft_now();
    self->overdue = self->tries >= FEW_TRIES && weft_now() - self->since > PATIENCE_NS;
    return error;
}

int weft_park_until(const uint32_t *address, uint32_t expected, uint64_t deadline) {
    if (!address) return weft_fail(WEFT_EINVAL, "there is no address to park on");
    return weft__park((const _Atomic uint32_t *)address, expected, "address", &deadline);
}

int weft_park(const uint32_t *address, uint32_t expected) {
    return weft_park_until(address, expected, WEFT_FOREVER);
}

size_t weft_unpark(const uint32_t *address, size_t count) {
    weft__thread *thread = weft__thread_self();
    weft__spin *lock = &bucket_of(address)->lock;
    weft__list claimed = {0};
    size_t woken = 0;
    weft__critical_lock(thread, lock);
    parked **first = find(address);
    if (*first) {
        weft__list *queue = &(*first)->queue;
        for (; woken < count && queue->first; woken++)
            weft__waiter_claim(weft__waiter_of(queue->first), queue, &claimed);
        settle(first);
    }
    weft__critical_unlock(thread, lock);
    weft__waiters_release(&claimed);
    return woken;
}

/* Only buckets in use are written, so that the other pages are not copied. */
static void forget_waiters(void) {
    for (bucket *each = buckets; each < buckets + (1 << BUCKET_BITS); each++)
        if (each->first || weft__spin_is_held(&each->lock)) *each = (bucket){0};
}

WEFT__ATFORK(.child = forget_waiters)
