/* The memory of pooled stacks: the platform's half of chunk.c. Below each stack is its guard. These
 * run in critical sections, and take arrays of up to WEFT__CHUNK_STACKS stacks. */
#pragma once
#include "sched/context/chunk.h"

/* Sets `low` and `high` of up to `count` stacks, which have the same size_class, and returns of how
 * many. *gaps_are_free tells whether releasing only some of them adds no mapping to the process. */
size_t weft__stacks_map(weft__stack *stacks, size_t count, bool *gaps_are_free);

/* Unmaps neighbors in one array from weft__stacks_map. False if they stay mapped. */
bool weft__stacks_release(const weft__stack *stacks, size_t count, bool gaps_are_free);

/* Unmaps any address space that was kept for later stacks. */
void weft__stacks_drop_spare(void);

/* Returns to the system the pages below each suspended stack's pointer, and all of a cold one's. */
void weft__stacks_discard(const weft__stack *const *stacks, size_t count);

/* Writes the first frame of a stack, and returns the pointer at which a switch calls `entry`. */
void *weft__stack_prepare(const weft__stack *stack, void (*entry)(void));

/* What the system has run out of when it refuses a stack, in words for its users. */
extern const char weft__stack_shortage[];
