/* The memory behind an array and its views. Its record lists the unfinished work that reads or
 * writes each range of bytes. Later work, and the free of the memory, are ordered after that
 * work. */
#pragma once
#include "cuda_ctx/stream/generation.h"
#include "cuda_ctx/stream/stream.h"
#include "gc/weak/cleaner.h"

/* The bytes from `begin` up to `end` that a piece of work reads, or may write. */
typedef struct weft__byte_range {
    size_t begin, end;
    bool write;
} weft__byte_range;

/* The work at `point` accesses `range`. */
typedef struct weft__use {
    weft__point point;
    weft__byte_range range;
} weft__use;

typedef struct weft__uses {
    weft__use *items; /* from weft__alloc */
    size_t count, capacity;
} weft__uses;

typedef struct weft__memory weft__memory;

/* How one kind of memory is allocated and freed. The kinds are pooled, pinned and imported. */
typedef struct weft__memory_kind {
    /* Completes a record that was copied from its pattern, for work on that stream. May wait and
     * collect. */
    int (*allocate)(weft__memory *memory, weft__stream *stream);
    void (*free)(weft__memory *memory); /* after the last reference is released; may wait */
    /* Optional. A shutdown calls this instead of `free`. */
    void (*free_at_shutdown)(weft__resource *resource);
    /* Optional. The cleaner calls this last, even if the generation has ended. */
    void (*finalize)(weft__memory *memory);
} weft__memory_kind;

enum { WEFT__ON_HOST = -1 };

struct weft__memory {
    weft__resource resource; /* of the device's primary context */
    weft__cleaner cleaner;
    const weft__memory_kind *kind;
    void *origin; /* pinned: the CPU's address of the bytes; imported: the tensor */
    weft__cu_address address;
    size_t size;
    int device; /* or WEFT__ON_HOST */
    bool read_only;
    struct weft__strides *strides; /* only for an imported tensor with gaps between its elements */
    /* One until `freed` is set, and one for each call, acquisition or export that is using the
     * memory. Work that is already queued needs none. */
    atomic_size_t references;

    weft__lock lock; /* guards `uses` and `region` while there are references */
    atomic_bool freed;
    weft__uses uses;                     /* its capacity is at least 1 */
    struct weft__address_region *region; /* set once another array may have the same bytes */
};

/* Copies the pattern and allocates its memory. A cleaner frees the memory after `owner`, a
 * collected object, has died. May wait and collect. */
int weft__memory_new(weft__memory **made, void *owner, const weft__memory *pattern,
                     weft__stream *stream);

/* An error if the memory is stale or has been freed. */
int weft__memory_check(const weft__memory *memory);

/* Checks the memory and takes a reference, which delays its free. The caller must keep the memory's
 * owner alive until it releases the reference. */
int weft__memory_retain(weft__memory *memory);

/* weft__memory_free sets `freed` and releases the initial reference. Whichever call releases the
 * last reference runs kind->free, so both may wait. */
void weft__memory_release(weft__memory *memory);
int weft__memory_free(weft__memory *memory);

/* Orders the stream after the work that conflicts with the range, and records that the stream's
 * next ticket uses the range. The caller has a reference, and has bound the stream's context. */
int weft__memory_use(weft__memory *memory, weft__byte_range range, weft__stream *stream);

/* For kind->free, when no reference is left. The first orders a stream, whose context is bound,
 * after all uses of the memory. The second waits until those uses have finished. */
int weft__memory_order_after_uses(const weft__memory *memory, weft__stream *stream);
void weft__memory_await(weft__memory *memory);

/* Declares that another array may have the same bytes. From then on the memory's work, including
 * what is already queued, is ordered against that of all overlapping memory that has joined.
 * Joining twice does nothing. The caller has a reference, or is creating the memory. */
int weft__alias_join(weft__memory *memory);
