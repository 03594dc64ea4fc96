/* Beginning and ending generations.
 *
 * Lock order in this layer: a memory, a shelf or a stream for pending, then a stream's own. That of
 * alias.c comes between a memory's and a stream's. Those of timing.c come before that of the
 * resources. No other weft__lock is held together with another. */
#include "cuda_ctx/stream/generation.h"
#include "base/runtime/log.h"
#include "base/runtime/subsystem.h"
#include "cuda_ctx/compiler/cache.h"
#include "cuda_ctx/memory/pool.h"
#include "cuda_ctx/memory/trim.h"
#include "cuda_ctx/queue/device.h"
#include "cuda_ctx/queue/init.h"
#include "sched/mutator.h"
#include <stdio.h>
#include <weft/error.h>
#include <weft/sync.h>

_Atomic uint64_t weft__gpu_generation;
atomic_bool weft__gpu_forked;
weft__gpu_counters weft__gpu_counts;

static weft__subsystem part;
static atomic_size_t holders;
static atomic_bool used; /* set before any lock of this layer is first taken */

static weft_mutex starting; /* over these two; a shutdown has them to itself */
static uint64_t generations;
static char refusal[1024]; /* why there is no GPU, so that asking again is quick */

static weft__lock resources_lock;
static weft__list resources;

/* ---- Resources. ---- */

void weft__resource_add(weft__resource *resource, weft__context *context,
                        void (*destroy)(weft__resource *)) {
    *resource = (weft__resource){{0}, weft__gpu_generation, context, destroy};
    weft__lock_acquire(&resources_lock);
    weft__list_append(&resources, &resource->link);
    weft__lock_release(&resources_lock);
}

void weft__resource_remove(weft__resource *resource) {
    weft__lock_acquire(&resources_lock);
    weft__list_remove(&resources, &resource->link);
    weft__lock_release(&resources_lock);
}

static int destroy(void *resource) {
    ((weft__resource *)resource)->destroy(resource);
    return 0;
}

/* ---- Holding. ---- */

static int start_once(void) {
    used = true;
    weft_mutex_lock(&starting);
    if (!weft__gpu_generation && !*refusal) {
        if (weft__devices_find())
            snprintf(refusal, sizeof refusal, "%s", weft_last_error());
        else
            weft__gpu_generation = ++generations;
    }
    int error = *refusal ? weft_fail(WEFT_ENOGPU, "%s", refusal) : 0;
    weft_mutex_unlock(&starting);
    return error;
}

int weft__gpu_hold(void) {
    if (weft__gpu_forked)
        return weft_fail(WEFT_ENOGPU, "CUDA cannot be used in a forked child once its parent has "
                                      "used it: exec first, or fork before the first GPU call");
    holders++;
    int error = weft__subsystem_start(&part);
    if (!error && !weft__gpu_generation) error = start_once();
    if (error) holders--;
    return error;
}

/* A shutdown ends the generation before it destroys the resources, so even a caller that is refused
 * waits for it: the caller may go on to free one. */
bool weft__gpu_hold_generation(uint64_t generation) {
    bool was_present = generation == weft__gpu_generation;
    holders += was_present;
    if (!part.running) { /* a shutdown may be under way: see how it ends */
        weft__subsystems_lock();
        weft__subsystems_unlock();
    }
    if (generation == weft__gpu_generation) return true;
    holders -= was_present;
    return false;
}

void weft__gpu_drop(void) { holders--; }

int weft__gpu_check(uint64_t generation, const char *what) {
    if (generation == weft__gpu_generation) return 0;
    return weft_fail(WEFT_ECLOSED, "%s was made before a shutdown", what);
}

/* ---- Ending. ---- */

static int busy(void) {
    if (!holders) return 0;
    return weft_fail(WEFT_EBUSY, "a GPU call is unfinished, or an array is acquired or exported");
}

/* Errors are passed over: after a kernel's fault every call fails, and there is no more to do. */
static void release_all(void *unused) {
    (void)unused;
    weft__trim_stop();
    weft__log(WEFT__LOG_DEBUG, "waiting for the GPU's queued work");
    weft__streams_drain(NULL);
    weft__log(WEFT__LOG_DEBUG, "the GPU is idle");
    for (weft__link *link; (link = weft__list_take(&resources));) {
        weft__resource *resource = weft__container(link, weft__resource, link);
        weft__context_bind(resource->context, destroy, resource);
    }
    weft__devices_close();
}

static void stop(void) {
    *refusal = '\0';
    if (atomic_exchange(&weft__gpu_generation, 0)) weft__run_safe(release_all, NULL);
}

/* The driver's threads are gone and its state is the parent's, so the child must not call it, not
 * even to give things back. With no generation, nothing does. */
static void forget_driver(void) {
    weft__gpu_forked = used;
    weft__gpu_generation = holders = 0;
    weft__gpu_counts.bytes = weft__gpu_counts.contexts = weft__gpu_counts.streams = 0;
}

WEFT__ATFORK(.child = forget_driver)

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&weft__device_setting, &weft__contexts_setting,
                                              &weft__limit_setting, &weft__cache_setting, NULL};
    static const weft__counter counters[] = {{"gpu.bytes", &weft__gpu_counts.bytes},
                                             {"gpu.allocations", &weft__gpu_counts.allocations},
                                             {"gpu.contexts", &weft__gpu_counts.contexts},
                                             {"gpu.streams", &weft__gpu_counts.streams},
                                             {"gpu.compilations", &weft__gpu_counts.compilations},
                                             {"gpu.cache_hits", &weft__gpu_counts.cache_hits},
                                             {0}};
    part = (weft__subsystem){"GPU",
                             settings,
                             counters,
                             .busy = busy,
                             .stop = stop,
                             .topic = "gpu",
                             .describe = weft__gpu_describe_all};
    weft__subsystem_register(&part);
}
