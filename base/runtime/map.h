/* An intrusive hash table keyed by a pointer, which also lists its records in order of insertion.
 * Several records may share a key. A zeroed map is empty. The caller does the locking. Adding and
 * removing call malloc, so a pause may only read. */
#pragma once
#include "base/runtime/list.h"

/* The first member of each record. */
typedef struct weft__map_entry {
    weft__link link;                 /* in `all`; reusable once the record is removed */
    struct weft__map_entry *chained; /* the next in its bucket */
    void *key;
} weft__map_entry;

typedef struct weft__map {
    weft__list all;
    weft__map_entry **buckets;
    size_t count, bucket_count;
} weft__map;

/* The first record with that key, and the next with the same key as `entry`. NULL if there is
 * none. */
weft__map_entry *weft__map_find(const weft__map *map, const void *key);
weft__map_entry *weft__map_find_next(const weft__map_entry *entry);

/* Allocates and inserts a zeroed record of that size. On failure, NULL with weft_last_error set. */
weft__map_entry *weft__map_add(weft__map *map, void *key, size_t size);

/* Unlinks the record, which the caller must then pass to weft__free. */
void weft__map_remove(weft__map *map, weft__map_entry *entry);
