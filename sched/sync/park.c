/* Parking: a futex for tasks, built in user space as WebKit's ParkingLot is. The locks and groups
 * of this folder are words of memory whose waiters queue here.
 *
 * Each address that has waiters has a FIFO queue. The top bits of the address's hash select a
 * bucket, and the queues of a bucket form a digital search tree (Knuth, volume 3, section 6.3): the
 * hash's next bit chooses between a node's two children. Such a tree needs no balancing, and a
 * search among a million addresses takes about ten steps. Nothing is allocated: a waiter's record
 * is on its own stack, and a queue's header is in the record of its first waiter, which hands the
 * header to the next waiter as it leaves.
 *
 * The bucket's lock guards all of this, and no thread holds two of those locks. weft_park compares
 * the word under the lock, so an unpark that follows a change of the word cannot be missed. */
#include "sched/sync/park.h"
#include "base/runtime/check.h"
#include "base/util/hash.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/suspend.h"
#include "sched/thread/hidden.h"
#include "sched/thread/world.h"
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

enum { BUCKET_BITS = 10 };

typedef struct parked {
    weft__waiter waiter;
    const void *address;

    /* The queue's header. Only the first waiter's copy is valid. */
    weft__list queue;           /* all waiters on the address, including this one */
    struct parked *children[2]; /* in the bucket's tree: the first waiters on other addresses */
} parked;

typedef struct bucket {
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    parked *root;
} bucket;

static bucket buckets[1 << BUCKET_BITS];

static bucket *bucket_of(const void *address) {
    return &buckets[weft__fibonacci_hash((uintptr_t)address) >> (64 - BUCKET_BITS)];
}

/* Under the bucket's lock: the link that points to the address's first waiter. If the address has
 * no waiters, it is the NULL link where the address belongs in the tree. */
static parked **find_queue(const void *address) {
    weft__check(weft__spin_is_held(&bucket_of(address)->lock));
    parked **first = &bucket_of(address)->root;
    for (uint64_t path = weft__fibonacci_hash((uintptr_t)address) << BUCKET_BITS;
         *first && (*first)->address != address; path <<= 1)
        first = &(*first)->children[path >> 63];
    weft__check(!*first || (*first)->queue.first == &(*first)->waiter.link);
    return first;
}

/* Unlinks and returns a leaf from below the node, or NULL if the node is itself a leaf. */
static parked *take_leaf(parked *node) {
    parked **link = NULL;
    for (; node->children[0] || node->children[1]; node = *link)
        link = &node->children[!node->children[0]];
    if (!link) return NULL;
    *link = NULL;
    return node;
}

/* After waiters have left a queue: moves its header to the waiter that is now first. If the queue
 * is empty, a leaf from below takes its place in the tree. Any such leaf fits there, because the
 * search for the leaf's address passes through that place. */
static void move_header(parked **first) {
    parked *previous = *first, *successor = (parked *)previous->queue.first;
    if (successor == previous) return;
    weft__check(!successor || successor->address == previous->address);
    if (successor)
        successor->queue = previous->queue;
    else
        successor = take_leaf(previous);
    if (successor) {
        successor->children[0] = previous->children[0];
        successor->children[1] = previous->children[1];
    }
    *first = successor;
}

/* For weft__waiter_wait: takes a waiter that gives up out of its queue, unless an unpark has
 * claimed it. */
static bool withdraw(weft__waiter *waiter, void *address) {
    weft__spin *lock = &bucket_of(address)->lock;
    weft__spin_lock(lock);
    bool is_queued = !weft__waiter_is_claimed(waiter);
    if (is_queued) {
        parked **first = find_queue(address);
        weft__check(*first);
        weft__list_remove(&(*first)->queue, &waiter->link);
        move_header(first);
    }
    weft__spin_unlock(lock);
    return is_queued;
}

/* Under the bucket's lock. */
static void enqueue(parked *own) {
    parked **first = find_queue(own->address);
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
        weft__futex_yield(); /* an uninterruptible caller loops, and so tries to attach again */
        return deadline ? error : 0;
    }
    if (!deadline) weft__shield_change(self, 1);
    error = park(self, (void *)key, address, expected, what, deadline ? *deadline : WEFT_FOREVER);
    if (!deadline) weft__shield_change(self, -1);
    weft__leave(self);
    return error;
}

__attribute__((noinline)) static int park_on_address(const uint32_t *address, uint32_t expected,
                                                     uint64_t deadline) {
    if (!address) return weft_fail(WEFT_EINVAL, "there is no address to park on");
    return weft__park((const _Atomic uint32_t *)address, expected, "address", &deadline);
}

int weft_park_until(const uint32_t *address, uint32_t expected, uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(park_on_address, address, expected, deadline);
    return park_on_address(address, expected, deadline);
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
    parked **first = find_queue(address);
    if (*first) {
        weft__list *queue = &(*first)->queue;
        for (; woken < count && queue->first; woken++)
            weft__waiter_claim(weft__waiter_of(queue->first), queue, &claimed);
        move_header(first);
    }
    weft__critical_unlock(thread, lock);
    weft__waiters_release(&claimed);
    return woken;
}

/* No waiter exists in the child of a fork(). Only buckets in use are written, so that the kernel
 * need not copy the other pages. */
static void forget_waiters(void) {
    for (bucket *each = buckets; each < buckets + (1 << BUCKET_BITS); each++)
        if (each->root || weft__spin_is_held(&each->lock)) *each = (bucket){0};
}

WEFT__ATFORK(.child = forget_waiters)
