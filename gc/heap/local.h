/* Per-thread heaps. */
#pragma once
#include "gc/heap/space.h"
#include "sched/mutator.h"

/* It begins with the runs that weft_gc_new uses. */
typedef struct weft__heap weft__heap;

/* NULL when out of memory. It takes no lock. */
weft__heap *weft__heap_new(void);

/* Outside collections, a thread takes or gives pages only under its lock. fork() takes all of these
 * locks, so that the child finds no page half changed. */
weft__spin *weft__heap_lock(const weft__thread *thread);

/* The rest, on the heap's thread, in a critical section. */

/* Lists a small object for reuse until the next collection, or leaves it to that. */
void weft__heap_free(weft__heap *heap, const weft__page *page, void *object);

/* The object of that type and size that was freed last, or NULL. */
void *weft__heap_reuse(weft__heap *heap, weft_gc_type type, unsigned size_class);

/* Moves an empty run on to more free slots of its page. False if it has none. */
bool weft__heap_advance(weft__heap *heap, weft_gc_type type, unsigned size_class);

/* Makes sure that the run has a slot, and no more than `most`. False at the heap's limit, and also
 * after a full page, which *again tells apart. */
bool weft__heap_refill(weft__heap *heap, weft_gc_type type, unsigned size_class, size_t most,
                       bool *again);

/* In a pause, before marking: frees the unused rest of every run, and takes the heaps' pages away.
 * Returns how many heaps had been busy. */
unsigned weft__heaps_retire(void);

/* After marking: gives the threads that the signal interrupted their runs back. */
void weft__heaps_resume(void);
