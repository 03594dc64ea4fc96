/* A hash table with separate chaining. The number of buckets is a power of two, and doubles when
 * there is a record for each bucket. It halves when there are eight buckets for each record. */
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/util/hash.h"
#include <stdbool.h>

enum { FEWEST_BUCKETS = 64 };

static weft__map_entry **bucket_of(const weft__map *map, const void *key) {
    return &map->buckets[weft__mix((uintptr_t)key) & (map->bucket_count - 1)];
}

static void verify(const weft__map *map) {
    weft__check((map->bucket_count & (map->bucket_count - 1)) == 0);
    weft__check(map->count <= map->bucket_count);
    weft__check((map->count == 0) == !map->all.first);
}

static void chain(weft__map *map, weft__map_entry *entry) {
    weft__map_entry **bucket = bucket_of(map, entry->key);
    entry->chained = *bucket;
    *bucket = entry;
}

/* Takes over the zeroed buckets. False if they are NULL. */
static bool rehash(weft__map *map, weft__map_entry **buckets, size_t count) {
    if (!buckets) return false;
    weft__free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
    size_t rehashed = 0;
    for (weft__link *link = map->all.first; link; link = link->next, rehashed++)
        chain(map, (weft__map_entry *)link);
    weft__check(rehashed == map->count);
    return true;
}

static bool grow(weft__map *map) {
    size_t count = map->bucket_count ? 2 * map->bucket_count : FEWEST_BUCKETS;
    return rehash(map, weft__alloc(count * sizeof *map->buckets), count);
}

static void shrink(weft__map *map) {
    size_t count = map->bucket_count / 2;
    rehash(map, weft__alloc_no_error(count * sizeof *map->buckets), count);
}

static weft__map_entry *first_with(weft__map_entry *entry, const void *key) {
    while (entry && entry->key != key) entry = entry->chained;
    return entry;
}

weft__map_entry *weft__map_find(const weft__map *map, const void *key) {
    return map->buckets ? first_with(*bucket_of(map, key), key) : NULL;
}

weft__map_entry *weft__map_find_next(const weft__map_entry *entry) {
    return first_with(entry->chained, entry->key);
}

weft__map_entry *weft__map_add(weft__map *map, void *key, size_t size) {
    weft__check(size >= sizeof(weft__map_entry));
    if (map->count == map->bucket_count && !grow(map)) return NULL;
    weft__map_entry *entry = weft__alloc(size);
    if (!entry) return NULL;
    entry->key = key;
    chain(map, entry);
    weft__list_append(&map->all, &entry->link);
    map->count++;
    verify(map);
    return entry;
}

void weft__map_remove(weft__map *map, weft__map_entry *entry) {
    weft__map_entry **at = bucket_of(map, entry->key);
    for (; *at != entry; at = &(*at)->chained)
        weft__check(*at); /* or the entry is not in this map, or its key has changed */
    *at = entry->chained;
    weft__list_remove(&map->all, &entry->link);
    map->count--;
    if (map->bucket_count > FEWEST_BUCKETS && map->count < map->bucket_count / 8) shrink(map);
    verify(map);
}
