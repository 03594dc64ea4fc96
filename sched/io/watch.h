/* Which tasks wait for which descriptors. Descriptors are divided by number among a few shards,
 * each with its own lock and its own poll set, so that workers do not contend.
 *
 * A descriptor stays registered with its set between waits, edge-triggered. But the host may close
 * it, unseen, and reuse the number, which silently ends the registration. So a wait that relies on
 * an earlier registration is unconfirmed. Confirming registers the descriptor again, which also
 * reports it if it is ready. Every wait is confirmed before any thread sleeps in the poller, or
 * once it has lasted a few milliseconds. So nothing can hang, and yet the short waits of a busy
 * server need no system call.
 *
 * Attached callers must be in a critical section, unless a comment says otherwise. */
#pragma once
#include "sched/io/poll_set.h"
#include "sched/run/suspend.h"

/* One wait, on its task's stack. Its shard's lock guards it. */
typedef struct weft__watcher {
    weft__waiter waiter; /* in its descriptor's list */
    int descriptor;
    unsigned events;
    bool has_set;               /* if not, it is not counted, and only a close can wake it */
    int result;                 /* 0, or one of Weft's error codes */
    uint64_t unconfirmed_since; /* in ticks, or 0 if it is confirmed */
    weft__link unconfirmed;     /* in its shard's list */
} weft__watcher;

typedef struct weft__shard {
    alignas(WEFT__CACHE_LINE) weft__spin lock; /* guards changes of all but polled_at */
    _Atomic int set;                           /* -1 while it is not open */
    size_t watchers;
    weft__list unconfirmed;        /* oldest first */
    struct weft__watched *watched; /* indexed by the descriptor divided by the number of shards */
    _Atomic size_t capacity;       /* of that array */
    _Atomic uint64_t polled_at;    /* in ticks */
} weft__shard;

extern weft__shard weft__shards[WEFT__MOST_POLL_SETS];
extern _Atomic int weft__shard_count;          /* 0 while the poller is stopped */
extern _Atomic unsigned weft__occupied_shards; /* a bit for each shard that has watchers */

/* While no task waits, and outside critical sections. Closing also closes the sets. */
void weft__shards_open(int count);
void weft__shards_close(void);

static inline weft__shard *weft__shard_of(int descriptor, int count) {
    return &weft__shards[(unsigned)descriptor % (unsigned)count];
}

/* Outside critical sections, before weft__watch_begin. False when out of memory. */
bool weft__watch_make_room(int descriptor);

/* Adds the watcher. It is left unconfirmed only if its descriptor has been registered before and
 * *is_attended, which is read under the shard's lock, is 0; NULL has it confirmed in any case.
 * False if it was not added because the descriptor may be ready already. */
bool weft__watch_begin(weft__watcher *watcher, const _Atomic uint32_t *is_attended);

/* For weft__waiter_wait, whose `queue` is the shard. */
bool weft__watch_withdraw(weft__waiter *waiter, void *shard);

/* Wakes the descriptor's watchers with that result, and ends its registration. */
void weft__watch_forget(int descriptor, int result);

/* Wakes the watchers whose descriptors are ready, and confirms those that have waited long. */
void weft__shard_poll(weft__shard *shard);

void weft__shard_confirm_all(weft__shard *shard);

/* Closes the shard's set, unless the host has, and wakes all watchers so that they try again. */
void weft__shard_drop_set(weft__shard *shard);

/* In a child of fork(), where no watcher exists and the sets are the parent's. */
void weft__shards_reset_in_child(void);
