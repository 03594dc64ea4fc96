/* The shards' tables of watchers. watch.h says how registrations are cached and confirmed. */
#include "sched/io/watch.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "sched/thread/world.h"
#include <errno.h>
#include <string.h>
#include <weft/io.h>

enum {
    CONFIRM_AFTER_TICKS = 8000000,

    /* After this many reports in a row with no wait, the host is probably using the descriptor by
     * other means. It is then unregistered, so that it wakes no thread. */
    MOST_UNWATCHED_REPORTS = 64,
};

/* What is known about one descriptor number. */
typedef struct weft__watched {
    weft__list watchers;
    uint8_t registered; /* the events of its last registration, or 0 */
    uint8_t missed;     /* events that were reported while no task waited for them */
    uint8_t unwatched_reports;
} watched;

weft__shard weft__shards[WEFT__MOST_POLL_SETS];
_Atomic int weft__shard_count;
_Atomic unsigned weft__occupied_shards;

static size_t index_of(int descriptor) {
    return (unsigned)descriptor / (unsigned)weft__relaxed_load(&weft__shard_count);
}

static weft__shard *shard_of(int descriptor) {
    return weft__shard_of(descriptor, weft__relaxed_load(&weft__shard_count));
}

static unsigned bit_of(const weft__shard *shard) { return 1U << (shard - weft__shards); }

/* ---- These run under the shard's lock. ---- */

/* NULL if the descriptor has never been waited for. */
static watched *find(weft__shard *shard, int descriptor) {
    weft__check(weft__spin_is_held(&shard->lock));
    if (shard->capacity == 0) return NULL; /* the number of shards may be 0 too */
    size_t index = index_of(descriptor);
    return index < shard->capacity ? &shard->watched[index] : NULL;
}

static void mark_confirmed(weft__shard *shard, weft__watcher *watcher) {
    if (watcher->unconfirmed_since) weft__list_remove(&shard->unconfirmed, &watcher->unconfirmed);
    watcher->unconfirmed_since = 0;
}

static void count_out(weft__shard *shard, weft__watcher *watcher) {
    if (!watcher->has_set) return;
    weft__check(shard->watchers > 0);
    mark_confirmed(shard, watcher);
    if (--shard->watchers == 0) weft__occupied_shards &= ~bit_of(shard);
}

/* Claims the watchers of any of `events`, and gives them `result`. Returns all of their events. */
static unsigned claim(weft__shard *shard, watched *entry, unsigned events, int result,
                      weft__list *claimed) {
    unsigned served = 0;
    for (weft__link *link = entry->watchers.first, *next; link; link = next) {
        next = link->next;
        weft__watcher *each = (weft__watcher *)link;
        if (!(each->events & events)) continue;
        served |= each->events;
        each->result = result;
        count_out(shard, each);
        weft__waiter_claim(&each->waiter, &entry->watchers, claimed);
    }
    return served;
}

static void drop_set(weft__shard *shard, weft__list *claimed) {
    weft__poll_descriptor_close(atomic_exchange(&shard->set, -1));
    for (size_t index = 0; index < shard->capacity; index++) {
        watched *entry = &shard->watched[index];
        claim(shard, entry, WEFT_READABLE | WEFT_WRITABLE, 0, claimed);
        entry->registered = 0;
    }
}

/* Registers the descriptor for the events of all its watchers. If that fails, they are claimed. */
static void confirm(weft__shard *shard, int descriptor, weft__list *claimed) {
    watched *entry = find(shard, descriptor);
    unsigned events = 0;
    for (weft__link *link = entry->watchers.first; link; link = link->next) {
        events |= ((weft__watcher *)link)->events;
        mark_confirmed(shard, (weft__watcher *)link);
    }
    int result = weft__poll_set_register(shard->set, descriptor, events, !entry->registered);
    entry->registered = result == WEFT__REGISTERED ? (uint8_t)events : 0;
    entry->missed = 0;
    if (result == WEFT__SET_IS_LOST)
        drop_set(shard, claimed);
    else if (result == -ENOMEM)
        claim(shard, entry, events, WEFT_ENOMEM, claimed);
    else if (result != WEFT__REGISTERED && result != WEFT__REGISTERED_ONCE)
        claim(shard, entry, events, result < 0 ? WEFT_ERRNO(-result) : 0, claimed);
}

static void unregister(weft__shard *shard, watched *entry, int descriptor) {
    weft__poll_set_unregister(shard->set, descriptor, entry->registered);
    entry->registered = entry->missed = entry->unwatched_reports = 0;
}

static void deliver(weft__shard *shard, weft__readiness report, weft__list *claimed) {
    watched *entry = find(shard, report.descriptor);
    if (!entry) return;
    entry->missed |= report.events & ~claim(shard, entry, report.events, 0, claimed);
    if (!entry->watchers.first && ++entry->unwatched_reports > MOST_UNWATCHED_REPORTS)
        unregister(shard, entry, report.descriptor);
}

/* ---- For tasks. ---- */

/* A list's nodes do not point to the list, so entries can be moved. */
bool weft__watch_make_room(int descriptor) {
    enum { SMALLEST = 64 };
    weft__shard *shard = shard_of(descriptor);
    size_t index = index_of(descriptor), capacity = 2 * index + SMALLEST;
    if (index < shard->capacity) return true;
    watched *spare = weft__alloc(capacity * sizeof *spare);
    if (!spare) return false;
    weft__critical_lock(weft__thread_self(), &shard->lock);
    if (shard->capacity < capacity) {
        watched *grown = spare;
        spare = shard->watched;
        if (spare) memcpy(grown, spare, shard->capacity * sizeof *grown);
        shard->watched = grown;
        shard->capacity = capacity;
    }
    weft__critical_unlock(weft__thread_self(), &shard->lock);
    weft__free(spare);
    return true;
}

/* The shard is marked as occupied before *is_attended is read, and a new attendant does the
 * opposite. So either this sees the attendant, or the attendant confirms the watcher. */
bool weft__watch_begin(weft__watcher *watcher, const _Atomic uint32_t *is_attended) {
    weft__shard *shard = shard_of(watcher->descriptor);
    weft__list claimed = {0};
    weft__spin_lock(&shard->lock);
    watched *entry = find(shard, watcher->descriptor);
    entry->unwatched_reports = 0;
    bool is_cached = is_attended && (entry->registered & watcher->events) == watcher->events;

    /* The report may have come after the caller's last attempt, and would not be repeated. */
    bool waits = !(is_cached && entry->missed & watcher->events);
    entry->missed &= ~watcher->events;
    if (waits) weft__list_append(&entry->watchers, &watcher->waiter.link);
    if (waits && watcher->has_set) {
        if (shard->watchers++ == 0) weft__occupied_shards |= bit_of(shard);
        if (is_cached && !*is_attended) {
            watcher->unconfirmed_since = weft__cpu_ticks() | 1; /* never 0 */
            weft__list_append(&shard->unconfirmed, &watcher->unconfirmed);
        } else {
            confirm(shard, watcher->descriptor, &claimed);
        }
    }
    weft__spin_unlock(&shard->lock);
    weft__waiters_release(&claimed);
    return waits;
}

bool weft__watch_withdraw(weft__waiter *waiter, void *arg) {
    weft__shard *shard = arg;
    weft__watcher *watcher = (weft__watcher *)waiter;
    weft__spin_lock(&shard->lock);
    bool is_queued = !weft__waiter_is_claimed(waiter);
    if (is_queued) {
        weft__list_remove(&find(shard, watcher->descriptor)->watchers, &waiter->link);
        count_out(shard, watcher);
    }
    weft__spin_unlock(&shard->lock);
    return is_queued;
}

/* The poller may stop or start meanwhile, so the number of shards is read again under the lock. */
void weft__watch_forget(int descriptor, int result) {
    int count = weft__shard_count;
    if (count == 0 || descriptor < 0) return;
    weft__shard *shard = weft__shard_of(descriptor, count);
    weft__list claimed = {0};
    weft__spin_lock(&shard->lock);
    watched *entry = count == weft__shard_count ? find(shard, descriptor) : NULL;
    if (entry) {
        claim(shard, entry, WEFT_READABLE | WEFT_WRITABLE, result, &claimed);
        unregister(shard, entry, descriptor);
    }
    weft__spin_unlock(&shard->lock);
    weft__waiters_release(&claimed);
}

/* ---- For those who poll. ---- */

/* The lock is released after each watcher, so that the shard's other users are not held up. */
static void confirm_before(weft__shard *shard, uint64_t ticks) {
    for (bool is_due = true; is_due;) {
        weft__list claimed = {0};
        weft__spin_lock(&shard->lock);
        weft__link *link = shard->unconfirmed.first;
        weft__watcher *oldest = link ? weft__container(link, weft__watcher, unconfirmed) : NULL;
        is_due = oldest && oldest->unconfirmed_since < ticks;
        if (is_due) confirm(shard, oldest->descriptor, &claimed);
        weft__spin_unlock(&shard->lock);
        weft__waiters_release(&claimed);
    }
}

void weft__shard_confirm_all(weft__shard *shard) { confirm_before(shard, UINT64_MAX); }

/* The set is read without the lock. If it was replaced meanwhile, its number may be that of another
 * shard's set by now, so each report goes to the shard of its own descriptor. */
void weft__shard_poll(weft__shard *shard) {
    weft__readiness reports[WEFT__POLL_BATCH];
    weft__list claimed = {0};
    int set = shard->set, shards = weft__shard_count;
    if (set < 0 || shards == 0) return;
    int count = weft__poll_set_read(set, reports);
    weft__chaos();
    for (int index = 0; index < count; index++) {
        weft__shard *home = weft__shard_of(reports[index].descriptor, shards);
        weft__spin_lock(&home->lock);
        deliver(home, reports[index], &claimed);
        weft__spin_unlock(&home->lock);
    }
    weft__waiters_release(&claimed);
    if (count < 0) weft__shard_drop_set(shard);
    uint64_t now = weft__cpu_ticks();
    weft__relaxed_store(&shard->polled_at, now);
    confirm_before(shard, now - CONFIRM_AFTER_TICKS);
}

void weft__shard_drop_set(weft__shard *shard) {
    weft__list claimed = {0};
    weft__spin_lock(&shard->lock);
    drop_set(shard, &claimed);
    weft__spin_unlock(&shard->lock);
    weft__waiters_release(&claimed);
}

/* ---- Starting and stopping. ---- */

void weft__shards_open(int count) {
    for (int index = 0; index < count; index++) weft__shards[index].set = -1;
    weft__shard_count = count;
}

void weft__shards_close(void) {
    for (weft__shard *shard = weft__shards; shard < weft__shards + weft__shard_count; shard++) {
        weft__critical_lock(weft__thread_self(), &shard->lock);
        weft__check(shard->watchers == 0);
        weft__poll_descriptor_close(atomic_exchange(&shard->set, -1));
        watched *table = shard->watched;
        shard->watched = NULL;
        shard->capacity = 0;
        weft__critical_unlock(weft__thread_self(), &shard->lock);
        weft__free(table);
    }
    weft__shard_count = 0;
}

/* A table that another thread was changing is abandoned. */
void weft__shards_reset_in_child(void) {
    for (weft__shard *shard = weft__shards; shard < weft__shards + weft__shard_count; shard++) {
        weft__poll_descriptor_close(shard->set);
        if (!weft__spin_is_held(&shard->lock)) weft__free(shard->watched);
    }
    if (weft__shard_count > 0) memset(weft__shards, 0, sizeof weft__shards);
    weft__shard_count = 0;
    weft__occupied_shards = 0;
}
