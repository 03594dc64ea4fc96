/* The hash table: chained, and doubled when it has an entry for each bucket. */
#include "trampolines/hash.h"
#include "base/memory.h"

enum { FIRST_CAPACITY = 64 };

static weft__hash_entry **bucket_of(const weft__hash_table *table, uint64_t hash) {
    return &table->buckets[hash & (table->capacity - 1)];
}

weft__hash_entry *weft__hash_chain(const weft__hash_table *table, uint64_t hash) {
    return table->count ? *bucket_of(table, hash) : NULL;
}

bool weft__hash_reserve(weft__hash_table *table) {
    if (table->count < table->capacity) return true;
    weft__hash_table grown = {.capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY};
    grown.buckets = weft__alloc(grown.capacity * sizeof *grown.buckets);
    if (!grown.buckets) return false;
    for (size_t i = 0; i < table->capacity; i++) {
        for (weft__hash_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            weft__hash_add(&grown, entry, entry->hash);
        }
    }
    weft__free(table->buckets);
    *table = grown;
    return true;
}

void weft__hash_add(weft__hash_table *table, weft__hash_entry *entry, uint64_t hash) {
    weft__hash_entry **bucket = bucket_of(table, hash);
    *entry = (weft__hash_entry){*bucket, hash};
    *bucket = entry;
    table->count++;
}

void weft__hash_remove(weft__hash_table *table, weft__hash_entry *entry) {
    weft__hash_entry **link = bucket_of(table, entry->hash);
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
    table->count--;
}
