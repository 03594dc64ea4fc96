/* Free records, kept in a cache for each thread over one shared pool, and moved in batches.
 * An attached caller is in a critical section. */
#pragma once
#include "atomics/spin.h"
#include <stddef.h>

typedef struct weft__spare {
    struct weft__spare *next;
} weft__spare;

typedef struct weft__pile {
    weft__spare *first;
    size_t count;
} weft__pile;

typedef struct weft__pool {
    weft__spin lock;
    weft__pile pile;
} weft__pool;

static inline void weft__pile_push(weft__pile *pile, weft__spare *spare) {
    spare->next = pile->first;
    pile->first = spare;
    pile->count++;
}

static inline weft__spare *weft__pile_pop(weft__pile *pile) {
    weft__spare *spare = pile->first;
    if (!spare) return NULL;
    pile->first = spare->next;
    pile->count--;
    return spare;
}

/* Moves up to count records between a pool's pile and a cache, in either direction. */
static inline void weft__pool_move(weft__pool *pool, weft__pile *from, weft__pile *to,
                                   size_t count) {
    weft__spin_lock(&pool->lock);
    for (; count > 0 && from->first; count--) weft__pile_push(to, weft__pile_pop(from));
    weft__spin_unlock(&pool->lock);
}

static inline weft__spare *weft__pool_take(weft__pool *pool, weft__pile *cache, size_t batch) {
    if (weft__unlikely(!cache->first)) weft__pool_move(pool, &pool->pile, cache, batch);
    return weft__pile_pop(cache);
}

/* True if the cache was full, and a batch went to the pool. */
static inline bool weft__pool_give(weft__pool *pool, weft__pile *cache, weft__spare *spare,
                                   size_t batch) {
    bool full = cache->count >= 4 * batch;
    if (weft__unlikely(full)) weft__pool_move(pool, cache, &pool->pile, batch);
    weft__pile_push(cache, spare);
    return full;
}

static inline void weft__pool_give_one(weft__pool *pool, weft__spare *spare) {
    weft__spin_lock(&pool->lock);
    weft__pile_push(&pool->pile, spare);
    weft__spin_unlock(&pool->lock);
}

/* In a forked child. What a vanished thread was changing is lost. */
static inline void weft__pool_recover(weft__pool *pool) {
    if (weft__spin_is_held(&pool->lock)) *pool = (weft__pool){0};
}
