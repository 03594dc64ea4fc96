/* The pool, the record of who uses each allocation, and what is done when the device is full. */
#include "cuda_ctx/memory.h"
#include "base/checked.h"
#include "base/memory.h"
#include "gc/collect.h"
#include <string.h>
#include <weft/error.h>
#include <weft/gc.h>

enum {
    FIRST_USES = 4,
    EXACT_USES = 64, /* past this many, a stream's spans are merged, which may order needlessly */
    RECLAIM_ROUNDS = 8,
};

typedef struct weft__use {
    weft__point point;
    weft__span span;
} use;

static weft__cu_pool pool;
static _Atomic uint64_t frees; /* how many have been queued */

/* A free that must wait for several streams does so here, where it holds up no task. */
static weft__lock free_stream_lock;
static weft__stream *free_stream;

int weft__memory_open(void) {
    weft__cu_pool_properties properties = {.allocation_type = WEFT__CU_ALLOCATION_PINNED,
                                           .location_type = WEFT__CU_LOCATION_DEVICE,
                                           .device = weft__device.handle};
    uint64_t keep = UINT64_MAX; /* or the pool would shrink at every wait */
    weft__cu_address first;
    free_stream = weft__stream_take_idle();
    weft__cu_result result = weft__cu.cuMemPoolCreate(&pool, (const void *)&properties);
    if (!result)
        result = weft__cu.cuMemPoolSetAttribute(pool, WEFT__CU_POOL_RELEASE_THRESHOLD, &keep);
    /* A pool's first allocation is slow, and would stall all the tasks that start together. */
    if (!result) result = weft__cu.cuMemAllocFromPoolAsync(&first, 1, pool, free_stream->handle);
    if (!result) result = weft__cu.cuMemFreeAsync(first, free_stream->handle);
    if (!result) result = weft__cu.cuStreamSynchronize(free_stream->handle);
    return weft__cu_check(result, "making a memory pool on the GPU");
}

/* The driver lets the pool last until what is left in it has been freed. */
void weft__memory_close(void) {
    if (pool) weft__cu.cuMemPoolDestroy(pool);
    pool = NULL;
}

int weft__memory_check(const weft__memory *memory) {
    int error = weft__device_check(memory->resource.generation, "the array");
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
    for (size_t i = memory->count; i-- > 0 && !error;) {
        use *earlier = &memory->uses[i];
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
    weft__free(memory->uses);
    memory->uses = uses;
    memory->capacity = capacity;
    return 0;
}

/* It can fail only if follow_uses forgot nothing. */
static int add_use(weft__memory *memory, use next) {
    if (memory->count == memory->capacity)
        for (size_t i = memory->count; i-- > 0;)
            if (weft__point_reached(memory->uses[i].point))
                memory->uses[i] = memory->uses[--memory->count];
    if (memory->count >= EXACT_USES && merge_use(memory, next)) return 0;
    int error = memory->count == memory->capacity ? grow_uses(memory) : 0;
    if (!error) memory->uses[memory->count++] = next;
    return error;
}

int weft__memory_claim(weft__memory *memory, weft__span span, weft__stream *stream) {
    use next = {{stream, stream->issued + 1}, span};
    weft__lock_acquire(&memory->lock);
    int error = weft__memory_check(memory);
    if (!error) {
        error = follow_uses(memory, next);
        int adding = add_use(memory, next); /* even so: it may stand in for some */
        if (!error) error = adding;
    }
    if (!error) memory->claims++;
    weft__lock_release(&memory->lock);
    weft__chaos();
    return error;
}

/* ---- Freeing. ---- */

static void count_bytes(ptrdiff_t bytes) {
    weft__gpu_counts.bytes += bytes;
    weft_gc_count_outside(bytes);
}

/* The one stream that may still use the memory, or NULL if there are several. */
static weft__stream *last_user(const weft__memory *memory) {
    weft__stream *found = NULL;
    for (const use *each = memory->uses; each < memory->uses + memory->count; each++) {
        if (weft__point_reached(each->point)) continue;
        if (found && found != each->point.stream) return NULL;
        found = each->point.stream;
    }
    return found ? found : memory->uses->point.stream;
}

/* If the free cannot be ordered the device has failed, and the memory goes with its context. */
static void queue_free(weft__memory *memory) {
    weft__stream *stream = last_user(memory);
    int error = 0;
    if (!stream) {
        stream = free_stream;
        weft__lock_acquire(&free_stream_lock);
        for (size_t i = 0; i < memory->count && !error; i++)
            error = weft__stream_follow(stream, memory->uses[i].point);
        weft__lock_release(&free_stream_lock);
    }
    if (!error) weft__cu.cuMemFreeAsync(memory->address, stream->handle);
    frees++;
}

void weft__memory_drop(weft__memory *memory) {
    if (--memory->claims) return;
    weft__resource_remove(&memory->resource);
    queue_free(memory);
}

static int drop_first_claim(void *memory) {
    weft__memory_drop(memory);
    return 0;
}

int weft__memory_free(weft__memory *memory) {
    weft__lock_acquire(&memory->lock);
    int error = weft__memory_check(memory);
    if (!error) memory->freed = true;
    weft__lock_release(&memory->lock);
    if (error) return error;
    count_bytes(-(ptrdiff_t)memory->size);
    return weft__device_run(drop_first_claim, memory);
}

static void free_at_shutdown(weft__resource *resource) {
    weft__memory *memory = weft__container(resource, weft__memory, resource);
    weft__cu.cuMemFreeAsync(memory->address, free_stream->handle);
    count_bytes(-(ptrdiff_t)memory->size);
}

static void discard(weft__memory *memory) {
    if (memory->address && weft__device_hold_generation(memory->resource.generation)) {
        if (!memory->freed) weft__memory_free(memory);
        weft__device_drop();
    }
    weft__free(memory->uses);
    weft__free(memory);
}

static void release(weft__tie *tie) { discard(weft__container(tie, weft__memory, tie)); }

/* ---- Allocating. ---- */

static int drain_and_trim(void *unused) {
    (void)unused;
    weft__streams_drain();
    return weft__cu_check(weft__cu.cuMemPoolTrimTo(pool, 0), "trimming the GPU's memory pool");
}

/* Other tasks may take what a round has freed, so there is another as long as any is being freed.
 */
int weft__memory_retry(int (*attempt)(void *), void *arg) {
    int error = attempt(arg);
    for (int round = 0; error == WEFT_ENOMEM && round < RECLAIM_ROUNDS; round++) {
        uint64_t before = frees;
        weft_gc_collect();
        weft__ties_release();
        error = weft__device_run_blocking(drain_and_trim, NULL);
        if (!error) error = attempt(arg);
        if (round > 0 && frees == before) break;
    }
    return error;
}

typedef struct request {
    weft__cu_address address;
    size_t size;
    weft__stream *stream;
} request;

static int ask_pool(void *arg) {
    request *wanted = arg;
    weft__cu_result result = weft__cu.cuMemAllocFromPoolAsync(
        &wanted->address, wanted->size ? wanted->size : 1, pool, wanted->stream->handle);
    if (result != WEFT__CU_OUT_OF_MEMORY) return weft__cu_check(result, "allocating on the GPU");
    return weft_fail(WEFT_ENOMEM, "the GPU has no room for %zu bytes; arrays hold %lld of its %zu",
                     wanted->size, (long long)weft__gpu_counts.bytes, weft__device.info.memory);
}

static int attempt_allocation(void *wanted) { return weft__device_run(ask_pool, wanted); }

int weft__memory_new_private(weft__cu_address *address, size_t size, weft__stream *stream) {
    if (size > weft__device.info.memory)
        return weft_fail(WEFT_ENOMEM, "%zu bytes are more than the GPU's %zu", size,
                         weft__device.info.memory);
    request wanted = {0, size, stream};
    int error = weft__memory_retry(attempt_allocation, &wanted);
    if (!error) *address = wanted.address;
    return error;
}

int weft__memory_new(weft__memory **made, void *owner, size_t size, weft__stream *stream) {
    weft__collect_if_due();
    weft__ties_keep_up();
    weft__memory *memory = weft__alloc(sizeof *memory);
    if (!memory) return WEFT_ENOMEM;
    int error = grow_uses(memory);
    if (!error) error = weft__memory_new_private(&memory->address, size, stream);
    if (!error) {
        /* The allocation is itself work on the stream, which any use must follow. */
        memory->uses[memory->count++] = (use){{stream, ++stream->issued}, {0, size, true}};
        memory->size = size;
        memory->claims = 1;
        weft__resource_add(&memory->resource, free_at_shutdown);
        count_bytes((ptrdiff_t)size);
        error = weft__tie_add(&memory->tie, owner, release);
    }
    if (error)
        discard(memory);
    else
        *made = memory;
    return error;
}
