/* A hash table of records by address, which also lists them. All zero is empty. Its user brings
 * the lock. Only adding allocates, so the rest may be done in a pause. */
#pragma once
#include "base/runtime/list.h"

/* The first member of each record. */
typedef struct weft__map_entry {
    weft__link link; /* in `all`; free for other lists once it is removed */
    struct weft__map_entry *chained;
    void *key;
} weft__map_entry;

typedef struct weft__map {
    weft__list all;
    weft__map_entry **buckets;
    size_t count, bucket_count;
} weft__map;

/* A record with that key, and then each other one that has it. NULL when there are no more. */
weft__map_entry *weft__map_find(const weft__map *map, const void *key);
weft__map_entry *weft__map_find_next(const weft__map_entry *entry);

/* A new zeroed record of that size, or NULL with weft_last_error set. */
weft__map_entry *weft__map_add(weft__map *map, void *key, size_t size);

/* The record is then the caller's to give to weft__free. */
void weft__map_remove(weft__map *map, weft__map_entry *entry);
