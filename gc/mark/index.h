/* A hash table that finds records by an address. Unlike a weft__map, it never calls malloc, so
 * critical sections and pauses may change it, and it is split into shards with a lock each. */
#pragma once
#include "atomics/spin.h"
#include <stdalign.h>
#include <stddef.h>

/* The first member of each record. Several records may share a key. */
typedef struct weft__entry {
    void *key;
    struct weft__entry *chained; /* the next in its bucket, or the entry itself once removed */
} weft__entry;

enum { WEFT__INDEX_SHARDS = 64 };

/* A zeroed index is empty. */
typedef struct weft__index {
    struct weft__index_shard {
        alignas(WEFT__CACHE_LINE) weft__entry **buckets; /* NULL while `only_bucket` is enough */
        weft__entry *only_bucket;
        size_t mask, count;
    } shards[WEFT__INDEX_SHARDS];
} weft__index;

/* The lock that guards a key's shard, in every index. fork() takes all these locks. */
weft__spin *weft__index_lock(const void *key);

/* These need the key's lock, unless a pause runs them on one thread. Finding gives the first entry
 * with the key, or NULL. Adding cannot fail: without memory, the buckets only get longer. Removing
 * an entry again does nothing. */
weft__entry *weft__index_find(weft__index *index, const void *key);
void weft__index_add(weft__index *index, weft__entry *entry);
void weft__index_remove(weft__index *index, weft__entry *entry);

/* In a pause: the first frees buckets that are no longer needed, and the second forgets every
 * entry. */
void weft__index_shrink(weft__index *index);
void weft__index_clear(weft__index *index);

/* For fork(). */
void weft__index_lock_all(void);
void weft__index_unlock_all(void);

size_t weft__index_bytes(void); /* mapped for the buckets of all indexes */
