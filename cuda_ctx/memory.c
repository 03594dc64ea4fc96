/* The record of who uses each array's memory, from its making to its free. */
#include "cuda_ctx/memory.h"
#include "base/checked.h"
#include "base/memory.h"
#include "gc/collect.h"
#include <string.h>
#include <weft/error.h>

enum {
    FIRST_USES = 4,
    EXACT_USES = 64, /* past this many, a stream's spans are merged, which may order needlessly */
};

typedef weft__use use;

int weft__memory_check(const weft__memory *memory) {
    int error = weft__gpu_check(memory->resource.generation, "the array");
    return !error && memory->freed ? weft_fail(WEFT_EINVAL, "the array has been freed") : error;
}

/* ---- Uses. The memory's lock is held. ---- */

static bool conflict(weft__span a, weft__span b) {
    return (a.write || b.write) && a.begin < b.end && b.begin < a.end;
}

/* True if whatever conflicts with b also conflicts with a. */
static bool covers(weft__span a, weft__span b) {
    return a.begin <= b.begin && b.end <= a.end && a.write >= b.write;
}

/* Orders the next use after those that conflict with it, and forgets those that it stands in for.
 * One that another task has yet to issue cannot be followed, so it must stay. */
static int follow_uses(weft__memory *memory, use next) {
    int error = 0;
    for (size_t index = memory->count; index-- > 0 && !error;) {
        use *earlier = &memory->uses[index];
        bool ordered = earlier->point.stream == next.point.stream;
        if (!ordered && conflict(earlier->span, next.span)) {
            ordered = earlier->point.stream->issued >= earlier->point.ticket;
            error = weft__stream_follow(next.point.stream, earlier->point);
        }
        if (ordered && !error && covers(next.span, earlier->span))
            *earlier = memory->uses[--memory->count];
    }
    return error;
}

static bool merge_use(weft__memory *memory, use next) {
    for (use *each = memory->uses; each < memory->uses + memory->count; each++) {
        if (each->point.stream != next.point.stream || each->span.write != next.span.write)
            continue;
        if (each->span.begin < next.span.begin) next.span.begin = each->span.begin;
        if (each->span.end > next.span.end) next.span.end = each->span.end;
        *each = next;
        return true;
    }
    return false;
}

static int grow_uses(weft__memory *memory) {
    size_t capacity = memory->capacity ? 2 * memory->capacity : FIRST_USES;
    use *uses = weft__alloc(capacity * sizeof *uses);
    if (!uses) return WEFT_ENOMEM;
    if (memory->count) memcpy(uses, memory->uses, memory->count * sizeof *uses);
    use *old = memory->uses;
    memory->uses = uses; /* first, since a forked child frees what it finds here */
    memory->capacity = capacity;
    weft__free(old);
    return 0;
}

/* It can fail only if follow_uses forgot nothing. */
static int add_use(weft__memory *memory, use next) {
    if (memory->count == memory->capacity)
        for (size_t index = memory->count; index-- > 0;)
            if (weft__point_reached(memory->uses[index].point))
                memory->uses[index] = memory->uses[--memory->count];
    if (memory->count >= EXACT_USES && merge_use(memory, next)) return 0;
    int error = memory->count == memory->capacity ? grow_uses(memory) : 0;
    if (!error) memory->uses[memory->count++] = next;
    return error;
}

int weft__memory_use(weft__memory *memory, weft__span span, weft__stream *stream) {
    use next = {{stream, stream->issued + 1}, span};
    weft__lock_acquire(&memory->lock);
    int error = follow_uses(memory, next);
    int adding = add_use(memory, next); /* even so: it may stand in for some */
    weft__lock_release(&memory->lock);
    weft__chaos();
    return error ? error : adding;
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
    for (size_t index = 0; index < memory->count && !error; index++)
        error = weft__stream_follow(stream, memory->uses[index].point);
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
    weft__free(memory->uses);
    weft__free(memory);
}

static void release(weft__tie *tie) {
    weft__memory *memory = weft__container(tie, weft__memory, tie);
    if (!memory->freed && weft__gpu_hold_generation(memory->resource.generation)) {
        weft__memory_free(memory);
        weft__gpu_drop();
    }
    if (memory->source->forget) memory->source->forget(memory);
    discard(memory);
}

int weft__memory_new(weft__memory **made, void *owner, const weft__memory *pattern,
                     weft__stream *stream) {
    weft__collect_if_due();
    weft__ties_keep_up();
    weft__memory *memory = weft__alloc(sizeof *memory);
    if (!memory) return WEFT_ENOMEM;
    memcpy(memory, pattern, sizeof *memory);
    int error = grow_uses(memory);
    if (!error) error = memory->source->take(memory, stream);
    if (error) {
        discard(memory);
        return error;
    }
    memory->claims = 1;
    weft__resource_add(&memory->resource, stream->context->device->primary, memory->source->close);
    *made = memory;
    return weft__tie_add(&memory->tie, owner, release); /* which fails only for a bad owner */
}
