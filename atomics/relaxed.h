/* Relaxed loads and relaxed stores, which are atomic but order no other access. They are for
 * counters, for hints that are checked again, and for words that a lock or a stop of the world
 * already orders. */
#pragma once
#include <stdatomic.h>

#define weft__relaxed_load(address) atomic_load_explicit(address, memory_order_relaxed)
#define weft__relaxed_store(address, value)                                                        \
    atomic_store_explicit(address, value, memory_order_relaxed)

/* A relaxed load and a relaxed store of a field that is not declared _Atomic. The field's one
 * writer may use ordinary loads, while other threads read the field with relaxed loads. */
#define weft__relaxed_load_plain(address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define weft__relaxed_store_plain(address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)
