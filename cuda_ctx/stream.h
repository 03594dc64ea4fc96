/* Streams. They are lent to one task at a time, and last until the device closes.
 *
 * Each piece of work on a stream has a ticket, counting from 1. Work is never captured on these
 * streams, so any thread may record an event or queue a free on one at any time. */
#pragma once
#include "base/list.h"
#include "base/lock.h"
#include "cuda_ctx/driver.h"

enum { WEFT__STAGING_SIZE = 128 << 10, WEFT__STREAM_MEMORY = 16 };

typedef struct weft__stream weft__stream;

/* All of a stream's work up to a ticket. */
typedef struct weft__point {
    weft__stream *stream;
    uint64_t ticket;
} weft__point;

struct weft__stream {
    weft__cu_stream handle;
    _Atomic uint64_t issued;    /* the last ticket that the driver has been given */
    _Atomic uint64_t *finished; /* a ticket known to be done, in memory that the GPU writes */
    _Atomic uint32_t wakeups;

    weft__lock event_lock;
    weft__cu_event event;
    uint64_t event_ticket; /* how much the event covers */

    /* The rest belongs to whoever has the stream. */
    weft__link link;
    weft__point follows[WEFT__STREAM_MEMORY]; /* some that it is already ordered after */
    char *staging;                            /* pinned memory, if it has any */
    size_t staged;                            /* how much of that unfinished work may be using */
    weft__cu_stream recorder;                 /* where graphs are captured; made when needed */
    weft__cu_blas blas;                       /* made when needed, as is */
    weft__cu_address workspace;               /* the memory that it works in */
};

static inline bool weft__point_reached(weft__point point) {
    return *point.stream->finished >= point.ticket;
}

/* These need no context. Giving back a stream of an ended generation does nothing. */
weft__stream *weft__stream_take_idle(void); /* NULL if there is none */
int weft__stream_take(weft__stream **stream);
void weft__stream_give_back(weft__stream *stream, uint64_t generation);
int weft__stream_wait(weft__stream *stream); /* for all its work, suspending only the task */

/* The rest call the driver, with the context bound. */
int weft__streams_open(void);
void weft__streams_drain(void); /* blocks until each has been idle */
void weft__streams_close(void);

/* Orders the stream's later work after as much of the point as has been issued. */
int weft__stream_follow(weft__stream *stream, weft__point point);
