/* Chunks: the batches in which stacks are mapped and unmapped. They are also the pool of cold
 * stacks. This is for stack.c, which calls it in critical sections. */
#pragma once
#include "base/runtime/list.h"
#include "sched/context/stack.h"

enum { WEFT__CHUNK_STACKS = 32 };

static inline weft__stack *weft__stack_of(weft__free_node *node) {
    return node ? weft__container(node, weft__stack, free_node) : NULL;
}

static inline int weft__stack_doublings(int size_class) {
    return size_class < WEFT__STACK_SIZES ? size_class : size_class - WEFT__STACK_SIZES;
}

static inline size_t weft__stack_class_size(int size_class) {
    return (size_t)WEFT__STACK_SMALLEST << weft__stack_doublings(size_class);
}

/* How many stacks of the class a chunk has, and how many move between a cache and a pool at once.
 */
static inline size_t weft__stack_batch(int size_class) {
    enum { BATCH_BYTES = 8 << 20 };
    size_t batch = (BATCH_BYTES / WEFT__STACK_SMALLEST) >> weft__stack_doublings(size_class);
    return batch < 1 ? 1 : batch > WEFT__CHUNK_STACKS ? WEFT__CHUNK_STACKS : batch;
}

/* Adds about a batch of cold stacks to the list, from the pool or else from a new chunk. False if
 * the system has room for none. */
bool weft__chunks_take(weft__free_list *list, int size_class);

/* Moves up to `count` cold stacks from the list to the pool. */
void weft__chunks_give(weft__free_list *list, size_t count);

/* Starts a trim, which covers the stacks that are in the pool by now. */
void weft__chunks_trim_begin(void);

/* Returns the pooled stacks of one chunk to the system. False if the trim is complete. */
bool weft__chunks_trim(int64_t stacks_in_use);
