/* Atomic accesses that order nothing and so pair with nothing. They are for counters, for hints
 * that are checked again, and for words that a lock or a stop of the world already orders. */
#pragma once
#include <stdatomic.h>

#define weft__relaxed_load(address) atomic_load_explicit(address, memory_order_relaxed)
#define weft__relaxed_store(address, value)                                                        \
    atomic_store_explicit(address, value, memory_order_relaxed)

/* The same for a plain field, whose owner reads it plainly while others may glance at it. */
#define weft__relaxed_load_plain(address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define weft__relaxed_store_plain(address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)
