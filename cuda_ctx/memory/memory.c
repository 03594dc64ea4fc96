/* The record of who uses each array's memory, from its making to its free. */
#include "cuda_ctx/memory/memory.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "cuda_ctx/memory/alias.h"
#include "gc/trigger.h"
#include <string.h>
#include <weft/error.h>

int weft__memory_check(const weft__memory *memory) {
    int error = weft__gpu_check(memory->resource.generation, "the array");
    return !error && memory->freed ? weft_fail(WEFT_EINVAL, "the array has been freed") : error;
}

int weft__memory_use(weft__memory *memory, weft__span span, weft__stream *stream) {
    weft__use next = {{stream, stream->issued + 1}, span};
    weft__lock_acquire(&memory->lock);
    int error = weft__uses_order(&memory->uses, next);
    if (weft__unlikely(memory->region) && !error) error = weft__alias_use(memory, next);
    weft__lock_release(&memory->lock);
    weft__chaos();
    return error;
}

/* ---- Claims and freeing. ---- */

/* Until it is freed there is a claim, so one that is taken late is still in time. */
int weft__memory_claim(weft__memory *memory) {
    int error = weft__memory_check(memory);
    for (size_t claims = memory->claims; !error; error = weft__memory_check(memory))
        if (claims && atomic_compare_exchange_weak(&memory->claims, &claims, claims + 1)) break;
    return error;
}

void weft__memory_drop(weft__memory *memory) {
    if (--memory->claims) return;
    weft__resource_remove(&memory->resource);
    memory->source->retire(memory);
    weft__alias_leave(memory);
}

int weft__memory_free(weft__memory *memory) {
    int error = weft__memory_check(memory);
    if (error) return error;
    if (atomic_exchange(&memory->freed, true)) return weft__memory_check(memory);
    weft__memory_drop(memory);
    return 0;
}

int weft__memory_follow(const weft__memory *memory, weft__stream *stream) {
    int error = 0;
    for (size_t index = 0; index < memory->uses.count && !error; index++)
        error = weft__stream_follow(stream, memory->uses.items[index].point);
    return error;
}

typedef struct vigil {
    const weft__memory *memory;
    weft__stream *stream;
} vigil;

static int follow_all(void *arg) {
    const vigil *self = arg;
    self->stream->issued++;
    return weft__memory_follow(self->memory, self->stream);
}

static int await_on(weft__stream *stream, void *memory) {
    int error = weft__context_run(stream->context, follow_all, &(vigil){memory, stream});
    return error ? error : weft__stream_wait(stream);
}

static int drain(void *unused) {
    weft__streams_drain(unused);
    return 0;
}

void weft__memory_await(weft__memory *memory) {
    weft__context *context = memory->resource.context;
    if (weft__stream_lend(context, await_on, memory))
        weft__context_run_blocking(context, drain, NULL);
}

static void discard(weft__memory *memory) {
    weft__free(memory->strides);
    weft__free(memory->uses.items);
    weft__free(memory);
}

static void release(weft__cleaner *cleaner) {
    weft__memory *memory = weft__container(cleaner, weft__memory, cleaner);
    if (!memory->freed && weft__gpu_hold_generation(memory->resource.generation)) {
        weft__memory_free(memory);
        weft__gpu_drop();
    }
    if (memory->source->forget) memory->source->forget(memory);
    discard(memory);
}

static void close_at_shutdown(weft__resource *resource) {
    weft__memory *memory = weft__container(resource, weft__memory, resource);
    weft__alias_leave(memory);
    if (memory->source->close) memory->source->close(resource);
}

int weft__memory_new(weft__memory **made, void *owner, const weft__memory *pattern,
                     weft__stream *stream) {
    weft__collect_if_due();
    weft__cleaners_keep_up();
    weft__memory *memory = weft__alloc(sizeof *memory);
    if (!memory) return WEFT_ENOMEM;
    memcpy(memory, pattern, sizeof *memory);
    int error = weft__uses_grow(&memory->uses);
    if (!error) error = memory->source->take(memory, stream);
    if (error) {
        discard(memory);
        return error;
    }
    memory->claims = 1;
    weft__resource_add(&memory->resource, stream->context->device->primary, close_at_shutdown);
    *made = memory;
    return weft__cleaner_add(&memory->cleaner, owner, release); /* fails only for a bad owner */
}
