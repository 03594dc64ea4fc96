/* An intrusive hash table. All zero is empty. Its user brings the lock, and compares the keys. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct weft__hash_entry {
    struct weft__hash_entry *next;
    uint64_t hash;
} weft__hash_entry;

typedef struct weft__hash_table {
    weft__hash_entry **buckets;
    size_t capacity, count;
} weft__hash_table;

/* The chain that holds all entries with this hash, among others. */
weft__hash_entry *weft__hash_chain(const weft__hash_table *table, uint64_t hash);

/* Makes room for one more entry. On failure, false, with weft_last_error set. */
bool weft__hash_reserve(weft__hash_table *table);

void weft__hash_add(weft__hash_table *table, weft__hash_entry *entry, uint64_t hash);
void weft__hash_remove(weft__hash_table *table, weft__hash_entry *entry);
