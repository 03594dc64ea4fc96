/* Free records, kept in a cache for each thread over one shared pool, and moved in batches.
 * An attached caller is in a critical section. */
#pragma once
#include "atomics/spin.h"
#include <stddef.h>

typedef struct weft__free_node {
    struct weft__free_node *next;
} weft__free_node;

typedef struct weft__free_list {
    weft__free_node *first;
    size_t count;
} weft__free_list;

typedef struct weft__pool {
    weft__spin lock;
    weft__free_list pile;
} weft__pool;

static inline void weft__free_list_push(weft__free_list *pile, weft__free_node *spare) {
    spare->next = pile->first;
    pile->first = spare;
    pile->count++;
}

static inline weft__free_node *weft__free_list_pop(weft__free_list *pile) {
    weft__free_node *spare = pile->first;
    if (!spare) return NULL;
    pile->first = spare->next;
    pile->count--;
    return spare;
}

/* Moves up to count records between a pool's pile and a cache, in either direction. */
static inline void weft__pool_move(weft__pool *pool, weft__free_list *from, weft__free_list *to,
                                   size_t count) {
    weft__spin_lock(&pool->lock);
    for (; count > 0 && from->first; count--) weft__free_list_push(to, weft__free_list_pop(from));
    weft__spin_unlock(&pool->lock);
}

static inline weft__free_node *weft__pool_take(weft__pool *pool, weft__free_list *cache,
                                               size_t batch) {
    if (weft__unlikely(!cache->first)) weft__pool_move(pool, &pool->pile, cache, batch);
    return weft__free_list_pop(cache);
}

/* True if the cache was full, and a batch went to the pool. */
static inline bool weft__pool_give(weft__pool *pool, weft__free_list *cache, weft__free_node *spare,
                                   size_t batch) {
    bool full = cache->count >= 4 * batch;
    if (weft__unlikely(full)) weft__pool_move(pool, cache, &pool->pile, batch);
    weft__free_list_push(cache, spare);
    return full;
}

static inline void weft__pool_give_one(weft__pool *pool, weft__free_node *spare) {
    weft__spin_lock(&pool->lock);
    weft__free_list_push(&pool->pile, spare);
    weft__spin_unlock(&pool->lock);
}

/* In a forked child. What a vanished thread was changing is lost. */
static inline void weft__pool_recover(weft__pool *pool) {
    if (weft__spin_is_held(&pool->lock)) *pool = (weft__pool){0};
}
