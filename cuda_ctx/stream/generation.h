/* The GPU layer's life cycle. A generation lasts from the first call that needs the driver until a
 * shutdown or a fork, and whatever was made in another one is stale. */
#pragma once
#include "base/runtime/list.h"
#include "base/runtime/subsystem.h"
#include "cuda_ctx/stream/context.h"
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

extern _Atomic uint64_t weft__gpu_generation; /* 0 between generations */
extern atomic_bool weft__gpu_forked; /* this is the child of a process that had used the driver */
/* Calls in progress, acquisitions and exports. A shutdown is refused unless this is 0. */
extern atomic_size_t weft__generation_references;
extern weft__subsystem weft__gpu_subsystem; /* queue/init.c fills it in and registers it */

typedef struct weft__gpu_counters {
    _Atomic int64_t bytes, allocations, contexts, streams, compilations, cache_hits;
} weft__gpu_counters;
extern weft__gpu_counters weft__gpu_counts;

/* The same, but it starts nothing: false, and nothing to drop, if that generation has ended. */
bool weft__generation_retain(uint64_t generation);

void weft__generation_release(void);

/* An error unless the generation is the present one. what is "the array" or the like. */
int weft__generation_check(uint64_t generation, const char *what);

/* Something of the driver's that a shutdown must give back, since the host may keep the context. */
typedef struct weft__resource {
    weft__link link;
    uint64_t generation;
    weft__context *context;
    void (*destroy)(struct weft__resource *resource); /* by a shutdown, with that bound and idle */
} weft__resource;

/* The caller holds the generation. */
void weft__resource_add(weft__resource *resource, weft__context *context,
                        void (*destroy)(weft__resource *resource));
void weft__resource_remove(weft__resource *resource);

/* For a shutdown, once the GPU is idle: calls each listed resource's `destroy`, oldest first. */
void weft__resources_destroy_all(void);
