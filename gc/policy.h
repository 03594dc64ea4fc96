/* When to collect, and how large the heap may be. */
#pragma once
#include "base/setting.h"
#include <stddef.h>

extern weft__setting weft__heap_limit;

/* Works out the default limit, and returns how much address space the heap should have. */
size_t weft__policy_start(void);
size_t weft__policy_limit(void);

/* Counts bytes that a heap has been given to allocate from. */
void weft__policy_count(size_t bytes);

/* How many whole budgets have been spent since the last collection. */
size_t weft__policy_overdraft(void);

/* In a pause: starts a new budget, given what a collection has to trace. */
void weft__policy_reset(size_t traced);

/* How much free memory is worth keeping for the allocations to come. */
size_t weft__policy_spare(void);

int64_t weft__policy_outside(void);
