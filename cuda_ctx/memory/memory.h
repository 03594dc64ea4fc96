/* The memory of an array. It remembers the unfinished work that reads and writes its parts, and
 * later work, its own free included, is ordered after that. */
#pragma once
#include "cuda_ctx/stream/generation.h"
#include "cuda_ctx/stream/stream.h"
#include "gc/weak/cleaner.h"

/* What one piece of work does to a range of bytes. */
typedef struct weft__byte_range {
    size_t begin, end;
    bool write;
} weft__byte_range;

typedef struct weft__use {
    weft__point point;
    weft__byte_range range;
} weft__use;

typedef struct weft__uses {
    weft__use *items; /* the owner frees them */
    size_t count, capacity;
} weft__uses;

typedef struct weft__memory weft__memory;

/* Where memory comes from, and goes back to. */
typedef struct weft__memory_kind {
    /* Sets the address, for work on that stream. The rest is set. May wait and collect. */
    int (*allocate)(weft__memory *memory, weft__stream *stream);
    void (*free)(weft__memory *memory); /* once it is freed and has no claims; may wait */
    void (*free_at_shutdown)(weft__resource *resource); /* optional: in its stead, by a shutdown */
    void (*finalize)(weft__memory *memory);             /* optional: last of all, in any case */
} weft__memory_kind;

enum { WEFT__ON_HOST = -1 };

struct weft__memory {
    weft__resource resource; /* of the device's primary context */
    weft__cleaner cleaner;
    const weft__memory_kind *kind;
    void *origin; /* the source's */
    weft__cu_address address;
    size_t size;
    int device; /* or WEFT__ON_HOST */
    bool read_only;
    struct weft__strides *strides; /* only for an imported tensor with gaps between its elements */
    atomic_size_t references; /* one until it is freed, and one for each user that puts that off */

    weft__lock lock; /* over the rest, while there are claims */
    atomic_bool freed;
    weft__uses uses; /* with room for one at least */
    struct weft__address_region
        *region; /* alias.c: set once another array may have the same bytes */
};

/* Makes memory like the pattern, and ties it to a collected owner. May wait and collect. */
int weft__memory_new(weft__memory **made, void *owner, const weft__memory *pattern,
                     weft__stream *stream);

/* An error if the memory is stale or has been freed. */
int weft__memory_check(const weft__memory *memory);

/* Checks the memory, and puts off its free until the claim is dropped. Its owner must live on. */
int weft__memory_retain(weft__memory *memory);

/* These two may retire the memory, and so wait. */
void weft__memory_release(weft__memory *memory);
int weft__memory_free(weft__memory *memory);

/* With a claim, and the context bound: orders the stream after the work that conflicts with the
 * span, and notes that its next ticket will use the span. */
int weft__memory_use(weft__memory *memory, weft__byte_range range, weft__stream *stream);

/* For retiring. The first orders a stream after all its uses, with the context bound. The second
 * waits for them. */
int weft__memory_order_after_uses(const weft__memory *memory, weft__stream *stream);
void weft__memory_await(weft__memory *memory);

/* From now on the memory's work, with that already queued, is ordered against the work of all other
 * memory that has joined. Joining twice does nothing. The caller has a claim, or is making it. */
int weft__alias_join(weft__memory *memory);
