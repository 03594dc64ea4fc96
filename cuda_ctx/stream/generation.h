/* Generations. A generation lasts from the first call that needs the driver until a shutdown, or
 * until fork() in the child process. Each array, kernel and graph stores the number of its
 * generation, and is stale once that generation has ended. */
#pragma once
#include "base/runtime/list.h"
#include "base/runtime/subsystem.h"
#include "cuda_ctx/stream/context.h"
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

extern _Atomic uint64_t weft__gpu_generation; /* the current one, or 0 if there is none */
/* True in a child process whose parent had used the driver before fork(). */
extern atomic_bool weft__gpu_forked;
/* Calls in progress, acquisitions and exports. A shutdown is refused unless this is 0. */
extern atomic_size_t weft__generation_references;
extern weft__subsystem weft__gpu_subsystem; /* queue/init.c fills it in and registers it */

typedef struct weft__gpu_counters {
    _Atomic int64_t bytes, allocations, contexts, streams, compilations, cache_hits;
} weft__gpu_counters;
extern weft__gpu_counters weft__gpu_counts;

/* Takes a reference to the generation, which makes shutdowns fail until it is released. Returns
 * false, and takes no reference, if that generation has ended. Never starts the driver. */
bool weft__generation_retain(uint64_t generation);

void weft__generation_release(void);

/* Fails with WEFT_ECLOSED unless the generation is the current one. `what` names the object for the
 * message, such as "the array". */
int weft__generation_check(uint64_t generation, const char *what);

/* A driver object that a shutdown must destroy explicitly. Releasing the primary context is not
 * enough, because the host may have retained that context too. */
typedef struct weft__resource {
    weft__link link;
    uint64_t generation;
    weft__context *context;
    /* Called by a shutdown, with `context` bound and the GPU idle. */
    void (*destroy)(struct weft__resource *resource);
} weft__resource;

/* The caller of these two has a reference to the generation. */
void weft__resource_add(weft__resource *resource, weft__context *context,
                        void (*destroy)(weft__resource *resource));
void weft__resource_remove(weft__resource *resource);

/* For a shutdown, once the GPU is idle: calls each listed resource's `destroy`, oldest first. */
void weft__resources_destroy_all(void);
