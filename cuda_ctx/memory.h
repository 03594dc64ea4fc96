/* Device memory from a stream-ordered pool. Each allocation remembers the unfinished work that
 * reads and writes its parts, and later work, its own free included, is ordered after that. */
#pragma once
#include "cuda_ctx/device.h"
#include "cuda_ctx/stream.h"
#include "gc/tie.h"

/* What one piece of work does to a range of bytes. */
typedef struct weft__span {
    size_t begin, end;
    bool write;
} weft__span;

typedef struct weft__memory {
    weft__resource resource;
    weft__tie tie;
    weft__cu_address address;
    size_t size;
    atomic_size_t claims; /* one until it is freed, and one for each call that is issuing work */

    weft__lock lock; /* over the rest */
    atomic_bool freed;
    struct weft__use *uses; /* never empty */
    size_t count, capacity;
} weft__memory;

/* Allocates on the caller's stream, and ties the memory to a collected owner. May collect. */
int weft__memory_new(weft__memory **made, void *owner, size_t size, weft__stream *stream);

/* The same for memory that only this stream will ever use, and that it frees itself. */
int weft__memory_new_private(weft__cu_address *address, size_t size, weft__stream *stream);

/* Tries again after a collection, for as long as attempt gives WEFT_ENOMEM and that helps. */
int weft__memory_retry(int (*attempt)(void *arg), void *arg);

/* An error if the memory is stale or has been freed. */
int weft__memory_check(const weft__memory *memory);

int weft__memory_free(weft__memory *memory);

/* The rest call the driver, with the context bound. */
int weft__memory_open(void);
void weft__memory_close(void);

/* Orders the stream after the work that conflicts with the span, and notes that its next ticket
 * will use the span. The claim delays a free, and is dropped once that ticket has been issued. */
int weft__memory_claim(weft__memory *memory, weft__span span, weft__stream *stream);
void weft__memory_drop(weft__memory *memory);
