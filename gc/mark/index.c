/* Separate chaining, with a hash that keeps neighbours together. All keys in one block of 4 KiB
 * belong to one shard, and to consecutive buckets there. A thread allocates its objects side by
 * side, so it keeps to one lock for a while, and walks through the buckets in order. */
#include "gc/mark/index.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "base/util/hash.h"

enum {
    BLOCK = 4096,
    FEW_ENTRIES = 8,      /* a shard maps no buckets for as few as these */
    FEWEST_BUCKETS = 512, /* that are mapped */
    KEPT_BUCKETS = 2048,  /* a shard with no more than these never shrinks */
};

typedef struct weft__index_shard shard;

static struct { alignas(WEFT__CACHE_LINE) weft__spin lock; } locks[WEFT__INDEX_SHARDS];
static _Atomic size_t mapped_bytes;

static uint64_t hash_of_block(const void *key) {
    return weft__fibonacci_hash((uintptr_t)key / BLOCK);
}

static size_t shard_number(const void *key) {
    return hash_of_block(key) / (UINT64_MAX / WEFT__INDEX_SHARDS + 1);
}

static weft__entry **buckets_of(shard *self) {
    return self->buckets ? self->buckets : &self->only_bucket;
}

static weft__entry **bucket_of(shard *self, const void *key) {
    return &buckets_of(self)[((hash_of_block(key) >> 26) + (uintptr_t)key / 16) & self->mask];
}

static void chain(shard *self, weft__entry *entry) {
    weft__entry **bucket = bucket_of(self, entry->key);
    entry->chained = *bucket;
    *bucket = entry;
}

static void unmap_buckets(const shard *self) {
    if (!self->buckets) return;
    size_t size = (self->mask + 1) * sizeof *self->buckets;
    weft__pages_unmap(self->buckets, size);
    mapped_bytes -= size;
}

/* Gives the shard at least two buckets for each entry. */
__attribute__((noinline)) static void resize(shard *self) {
    shard resized = {.count = self->count};
    if (self->count > FEW_ENTRIES) {
        size_t count = FEWEST_BUCKETS;
        while (count < 2 * self->count) count *= 2;
        if (!(resized.buckets = weft__pages_map(count * sizeof *resized.buckets))) return;
        resized.mask = count - 1;
        mapped_bytes += count * sizeof *resized.buckets;
    }
    for (size_t bucket = 0; bucket <= self->mask; bucket++) {
        for (weft__entry *entry = buckets_of(self)[bucket], *next; entry; entry = next) {
            next = entry->chained;
            chain(&resized, entry);
        }
    }
    unmap_buckets(self);
    *self = resized;
}

weft__spin *weft__index_lock(const void *key) { return &locks[shard_number(key)].lock; }

weft__entry *weft__index_find(weft__index *index, const void *key) {
    weft__entry *entry = *bucket_of(&index->shards[shard_number(key)], key);
    while (entry && entry->key != key) entry = entry->chained;
    return entry;
}

void weft__index_add(weft__index *index, weft__entry *entry) {
    shard *self = &index->shards[shard_number(entry->key)];
    chain(self, entry);
    if (++self->count > self->mask / 2 + FEW_ENTRIES) resize(self);
}

void weft__index_remove(weft__index *index, weft__entry *entry) {
    if (entry->chained == entry) return;
    shard *self = &index->shards[shard_number(entry->key)];
    weft__entry **at = bucket_of(self, entry->key);
    for (; *at != entry; at = &(*at)->chained) weft__check(*at);
    weft__chaos();
    *at = entry->chained;
    entry->chained = entry;
    weft__check(self->count > 0);
    self->count--;
}

/* Some buckets are kept, so that records which come and go do not resize each shard each time. */
void weft__index_shrink(weft__index *index) {
    for (shard *each = index->shards; each < index->shards + WEFT__INDEX_SHARDS; each++)
        if (each->mask >= KEPT_BUCKETS && each->count < each->mask / 16) resize(each);
}

void weft__index_clear(weft__index *index) {
    for (shard *each = index->shards; each < index->shards + WEFT__INDEX_SHARDS; each++) {
        unmap_buckets(each);
        *each = (shard){0};
    }
}

void weft__index_lock_all(void) {
    for (int number = 0; number < WEFT__INDEX_SHARDS; number++)
        weft__spin_lock(&locks[number].lock);
}

void weft__index_unlock_all(void) {
    for (int number = 0; number < WEFT__INDEX_SHARDS; number++)
        weft__spin_unlock(&locks[number].lock);
}

size_t weft__index_bytes(void) { return mapped_bytes; }
