/* A pool of free records with a cache for each thread. A thread takes from and gives to its own
 * cache with no lock, and moves a whole batch to or from the pool when the cache is empty or full.
 * An attached caller must be in a critical section, because the pool has a spin lock. */
#pragma once
#include "atomics/spin.h"
#include "base/runtime/check.h"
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
    weft__free_list list;
} weft__pool;

/* Arranges for a trim (run/trim.h) in a few seconds. It is called whenever free records or stacks
 * go to a pool, perhaps in a critical section. run/service.c sets it before main. */
extern void (*weft__ask_for_trim)(void);

static inline void weft__free_list_push(weft__free_list *list, weft__free_node *node) {
    node->next = list->first;
    list->first = node;
    list->count++;
}

static inline weft__free_node *weft__free_list_pop(weft__free_list *list) {
    weft__check(!list->first == (list->count == 0));
    weft__free_node *node = list->first;
    if (!node) return NULL;
    list->first = node->next;
    list->count--;
    return node;
}

/* Moves up to `count` records between the pool's list and a cache, in either direction. */
static inline void weft__pool_move(weft__pool *pool, weft__free_list *from, weft__free_list *to,
                                   size_t count) {
    weft__spin_lock(&pool->lock);
    for (; count > 0 && from->first; count--) weft__free_list_push(to, weft__free_list_pop(from));
    weft__spin_unlock(&pool->lock);
}

static inline weft__free_node *weft__pool_take(weft__pool *pool, weft__free_list *cache,
                                               size_t batch) {
    if (weft__unlikely(!cache->first)) weft__pool_move(pool, &pool->list, cache, batch);
    return weft__free_list_pop(cache);
}

/* True if the cache was full, and a batch went to the pool. */
static inline bool weft__pool_give(weft__pool *pool, weft__free_list *cache, weft__free_node *node,
                                   size_t batch) {
    bool full = cache->count >= 4 * batch;
    if (weft__unlikely(full)) weft__pool_move(pool, cache, &pool->list, batch);
    weft__free_list_push(cache, node);
    return full;
}

static inline void weft__pool_give_one(weft__pool *pool, weft__free_node *node) {
    weft__spin_lock(&pool->lock);
    weft__free_list_push(&pool->list, node);
    weft__spin_unlock(&pool->lock);
}

/* In a child of fork(). If another thread was changing the list, its records are abandoned. */
static inline void weft__pool_recover(weft__pool *pool) {
    if (weft__spin_is_held(&pool->lock)) *pool = (weft__pool){0};
}
