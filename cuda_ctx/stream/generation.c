/* The reference count that keeps a generation from ending, and the list of driver objects that a
 * shutdown destroys. queue/init.c begins and ends generations.
 *
 * A shutdown clears weft__gpu_subsystem.running and then reads the count. A caller increments the
 * count and then reads `running`. Both use seq_cst, so either the shutdown sees the reference and
 * fails, or the caller sees the shutdown and waits for its outcome. */
#include "cuda_ctx/stream/generation.h"
#include "base/runtime/check.h"
#include <weft/error.h>

_Atomic uint64_t weft__gpu_generation;
atomic_bool weft__gpu_forked;
weft__gpu_counters weft__gpu_counts;

weft__subsystem weft__gpu_subsystem;
atomic_size_t weft__generation_references;

static weft__lock resources_lock;
static weft__list resources;

/* ---- Resources. ---- */

void weft__resource_add(weft__resource *resource, weft__context *context,
                        void (*destroy)(weft__resource *)) {
    weft__check(weft__gpu_generation || weft__gpu_forked);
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

void weft__resources_destroy_all(void) {
    for (weft__link *link; (link = weft__list_take(&resources));) {
        weft__resource *resource = weft__container(link, weft__resource, link);
        weft__context_bind(resource->context, destroy, resource);
    }
}

/* ---- References. ---- */

/* A shutdown ends the generation before it destroys the resources. So even a caller that is about
 * to be refused must wait for the shutdown to finish: that caller may go on to free the memory of a
 * resource that is still listed. */
bool weft__generation_retain(uint64_t generation) {
    bool was_present = generation == weft__gpu_generation;
    weft__generation_references += was_present;
    if (!weft__gpu_subsystem.running) { /* wait for any shutdown that is under way */
        weft__subsystems_lock();
        weft__subsystems_unlock();
    }
    if (generation == weft__gpu_generation) return true;
    weft__generation_references -= was_present;
    return false;
}

void weft__generation_release(void) {
    size_t before = weft__generation_references--;
    weft__check(before > 0 || weft__gpu_forked); /* fork() resets the count */
}

int weft__generation_check(uint64_t generation, const char *what) {
    if (generation == weft__gpu_generation) return 0;
    return weft_fail(WEFT_ECLOSED, "%s was made before a shutdown", what);
}
