/* Streams. They are lent to one task at a time, and last as long as their context.
 *
 * Each piece of work on a stream has a ticket, counting from 1. Weft never captures on these
 * streams, so any thread may record an event or queue a free on one at any time. The host can
 * capture on one that it has lent to Weft or borrowed, and nothing is queued there until that
 * capture ends. */
#pragma once
#include "base/runtime/lock.h"
#include "cuda_ctx/stream/context.h"
#include <weft/task.h>

enum { WEFT__STAGING_SIZE = 128 << 10, WEFT__KNOWN_DEPENDENCIES = 16 };

typedef struct weft__stream weft__stream;

/* All of a stream's work up to a ticket. */
typedef struct weft__point {
    weft__stream *stream;
    uint64_t ticket;
} weft__point;

struct weft__stream {
    weft__context *context;
    weft__cu_stream own;
    _Atomic uint64_t issued;    /* the last ticket that the driver has been given */
    _Atomic uint64_t *finished; /* a ticket known to be done, in memory that the GPU writes */

    weft__lock lock;        /* over these three; whoever has the stream may read the first */
    weft__cu_stream handle; /* where work goes: its own, or one that it has adopted */
    weft__cu_event event;
    uint64_t event_ticket; /* how much the event covers */

    atomic_bool lent; /* the host has its handle, from weft_gpu_handle */

    /* free.c */
    struct weft__deferred_free *deferred; /* under the lock: frees that wait for a capture to end */
    bool has_new_frees;                   /* under the lock: some are later than free_event */
    weft__cu_event free_event;            /* the trimming thread's, as is the next */
    bool free_event_pending;

    /* timing.c, under its locks */
    int lane;
    uint64_t timed_until, unfinished_in;

    /* The rest belongs to whoever has the stream. */
    weft__link link;
    weft_task *waiter;
    weft__point dependencies[WEFT__KNOWN_DEPENDENCIES]; /* some that it is already ordered after */
    char *staging;                                      /* pinned memory, if it has any */
    size_t staged;                  /* how much of that unfinished work may be using */
    weft__cu_stream capture_stream; /* where graphs are captured; made when needed */

    /* blas_handle.c makes these when they are needed. */
    weft__cu_blas blas;                  /* for Weft's own products */
    weft__cu_blas lent_blas;             /* for the host's */
    int lent_modes[WEFT__CU_BLAS_MODES]; /* those that lent_blas was made with */
    weft__cu_address workspace;          /* the memory that both work in */
};

static inline bool weft__point_reached(weft__point point) {
    return *point.stream->finished >= point.ticket;
}

static inline bool weft__stream_has_adopted(const weft__stream *stream) {
    return stream->handle != stream->own;
}

/* ---- These need no context bound. ---- */

int weft__stream_take(weft__stream **stream, weft__context *context); /* may wait */

/* Does nothing if that generation has ended, so the caller need not hold it. */
void weft__streams_give_back(weft__list *streams, uint64_t generation);

/* Lends fn a stream of that context, and returns its result. */
int weft__stream_borrow(weft__context *context, int (*fn)(weft__stream *stream, void *arg),
                        void *arg);

int weft__stream_wait(weft__stream *stream); /* for all its work; the caller has entered */

/* Writes out what the finished kernels of the context have printed. May wait. */
void weft__context_flush_output(weft__context *context);

/* ---- These call the driver, and bind the contexts that they need. ---- */

/* Blocks until each stream of that device, or of all, has been idle. */
void weft__streams_drain(const weft__device *device);

/* From any thread, with no context bound: frees pooled memory after the work that is queued on the
 * stream. */
void weft__stream_free(weft__stream *stream, weft__cu_address address);

/* For the trimming thread, with no context bound: synchronizes with the context's finished frees,
 * so that the driver can trim their memory. Never waits for the GPU. True if some frees are
 * unfinished. */
bool weft__streams_sync_frees(weft__context *context);

/* ---- These call the driver, with the context bound. ---- */

int weft__streams_open(weft__context *context);
void weft__streams_close(weft__context *context);

/* Calls visit for each stream of the context, lent or idle. True if any call returned true. */
bool weft__streams_visit(weft__context *context, bool (*visit)(weft__stream *stream));

/* Whether the host is capturing a graph where the stream's work goes, and the same as an error.
 * The caller has the stream, or its lock. */
bool weft__stream_is_captured(const weft__stream *stream);
int weft__stream_refuse_captured(const weft__stream *stream);

/* Orders the stream's later work after as much of the point as has been issued. */
int weft__stream_order_after(weft__stream *stream, weft__point point);

/* An error unless a stream of the host's may be linked with those of a device's primary context. */
int weft__stream_check_foreign(const weft__context *primary, weft__cu_stream foreign);

/* Orders one handle after another, both of the stream's context. */
int weft__stream_link(weft__stream *stream, weft__cu_stream earlier, weft__cu_stream later);

/* Sends later work to that handle, after all that is on the present one. Even if that fails. */
int weft__stream_redirect(weft__stream *stream, weft__cu_stream handle);
