/* The lists of root ranges. A record's address selects its shard. Each shard lists all of its
 * ranges, and also those with changed words. An untracked range counts as changed for good.
 *
 * A visit holds the shard's lock throughout, so an unattached thread, which a pause does not stop,
 * cannot free a range that is being read. */
#include "sched/thread/root_range.h"
#include "base/util/hash.h"
#include "sched/thread/world.h"

typedef struct shard {
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    weft__list all, changed;
} shard;

static shard shards[WEFT__ROOT_SHARDS];

static shard *shard_of(const weft__root_range *range) {
    return &shards[weft__fibonacci_hash((uintptr_t)range) >> (64 - WEFT__ROOT_SHARD_BITS)];
}

/* ---- Under the shard's lock. ---- */

static void set_changed(weft__root_range *range, uintptr_t begin, uintptr_t end) {
    weft__check((uintptr_t)range->begin <= begin && end <= (uintptr_t)range->begin + range->size);
    if (!weft__relaxed_load(&range->changed_end))
        weft__list_append(&shard_of(range)->changed, &range->changed_link);
    weft__relaxed_store(&range->changed_begin, begin);
    weft__relaxed_store(&range->changed_end, end);
}

static void set_unchanged(weft__root_range *range) {
    if (weft__relaxed_load(&range->changed_end))
        weft__list_remove(&shard_of(range)->changed, &range->changed_link);
    weft__relaxed_store(&range->changed_begin, UINTPTR_MAX);
    weft__relaxed_store(&range->changed_end, 0);
}

static void unlist(weft__root_range *range) {
    set_unchanged(range);
    weft__list_remove(&shard_of(range)->all, &range->link);
}

/* ---- Adding, changing and removing. ---- */

static void add(weft__root_range *range, void *begin, size_t size, bool is_tracked) {
    weft__check(begin && !weft__relaxed_load(&range->changed_end));
    range->begin = begin;
    range->size = size;
    range->is_tracked = is_tracked;
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &shard_of(range)->lock);
    weft__list_append(&shard_of(range)->all, &range->link);
    set_changed(range, (uintptr_t)begin, (uintptr_t)begin + size);
    weft__critical_unlock(thread, &shard_of(range)->lock);
}

void weft__root_range_add(weft__root_range *range, void *begin, size_t size) {
    add(range, begin, size, false);
}

void weft__root_range_add_tracked(weft__root_range *range, void *begin, size_t size) {
    add(range, begin, size, true);
}

void weft__root_range_remove(weft__root_range *range) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &shard_of(range)->lock);
    unlist(range);
    weft__critical_unlock(thread, &shard_of(range)->lock);
}

/* The interval at least doubles, so the lock is taken only a logarithmic number of times. */
void weft__root_range_widen(weft__root_range *range, const void *word) {
    enum { LEAST_REACH = 256 };
    uintptr_t at = (uintptr_t)word, low = (uintptr_t)range->begin, high = low + range->size;
    weft__check(range->is_tracked && low <= at && at < high);
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &shard_of(range)->lock);
    uintptr_t begin = range->changed_begin, end = range->changed_end;
    size_t reach = LEAST_REACH + (end ? end - begin : 0);
    if (at < begin) begin = at - low > reach ? at - reach : low;
    if (at >= end) end = high - at > reach ? at + reach : high;
    set_changed(range, begin, end);
    weft__critical_unlock(thread, &shard_of(range)->lock);
    weft__chaos();
}

/* ---- Pauses and fork(). ---- */

void weft__root_ranges_visit(unsigned number, bool full,
                             void (*visit)(const void *begin, const void *end, void *arg),
                             void *arg) {
    shard *self = &shards[number];
    weft__spin_lock(&self->lock);
    for (const weft__link *link = self->all.first; full && link; link = link->next) {
        const weft__root_range *range = weft__container(link, weft__root_range, link);
        __builtin_prefetch(link->next);
        visit(range->begin, (const char *)range->begin + range->size, arg);
    }
    for (weft__link *link = self->changed.first, *next; link; link = next) {
        next = link->next;
        weft__root_range *range = weft__container(link, weft__root_range, changed_link);
        if (!full) visit((void *)range->changed_begin, (void *)range->changed_end, arg);
        if (range->is_tracked) set_unchanged(range);
    }
    weft__spin_unlock(&self->lock);
}

static void lock_shards(void) {
    for (shard *each = shards; each < shards + WEFT__ROOT_SHARDS; each++)
        weft__spin_lock(&each->lock);
}

static void unlock_shards(void) {
    for (shard *each = shards; each < shards + WEFT__ROOT_SHARDS; each++)
        weft__spin_unlock(&each->lock);
}

/* In a child of fork(), the C library reuses the stacks of the threads that no longer exist. So
 * records that lie on other tasks' stacks must leave the lists. Those are all untracked. */
static void drop_ranges_of_lost_tasks(void) {
    for (shard *each = shards; each < shards + WEFT__ROOT_SHARDS; each++) {
        for (weft__link *link = each->changed.first, *next; link; link = next) {
            next = link->next;
            weft__root_range *range = weft__container(link, weft__root_range, changed_link);
            weft__check(!range->owner || !range->is_tracked);
            if (range->owner && range->owner != weft__task_self()) unlist(range);
        }
    }
}

WEFT__ATFORK(.before = lock_shards, .after = unlock_shards, .child = drop_ranges_of_lost_tasks)
