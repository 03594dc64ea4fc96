/* CUDA streams. Each has at most one owner at a time, which is a task, and lasts as long as its
 * context.
 *
 * Each piece of work on a stream gets a ticket: a sequence number that counts from 1. A stream runs
 * its work in order, so one number says how much of the work has finished.
 *
 * Weft never captures a graph on these streams, so any thread may record an event or queue a free
 * on one at any time. The host, though, can capture on a stream that Weft has adopted from it or
 * lent to it. Weft queues nothing on that stream until the capture ends. */
#pragma once
#include "base/runtime/lock.h"
#include "cuda_ctx/stream/context.h"
#include <weft/task.h>

enum { WEFT__STAGING_SIZE = 128 << 10, WEFT__KNOWN_DEPENDENCIES = 16 };

typedef struct weft__stream weft__stream;

/* A point on a stream's timeline: all of its work up to and including a ticket. */
typedef struct weft__point {
    weft__stream *stream;
    uint64_t ticket;
} weft__point;

struct weft__stream {
    weft__context *context;
    weft__cu_stream own;
    _Atomic uint64_t issued; /* the last ticket whose work has been given to the driver */
    /* A ticket whose work has finished. It is in pinned memory, and advances only when the owner
     * waits for the stream, so it may lag far behind the GPU. */
    _Atomic uint64_t *finished;

    /* Guards `handle`, `event` and `event_ticket`. The owner may read `handle` without it. */
    weft__lock lock;
    weft__cu_stream handle; /* where work goes: `own`, or an adopted stream of the host's */
    weft__cu_event event;
    uint64_t event_ticket; /* `event` was last recorded after this ticket's work */

    atomic_bool lent; /* the host has `handle`, from weft_gpu_handle */

    /* Frees. The first two fields are under `lock`, and the trimming thread owns the others. */
    struct weft__deferred_free *deferred; /* frees that wait for the host's capture to end */
    bool has_new_frees;                   /* a free was queued after `free_event` was recorded */
    weft__cu_event free_event;
    bool free_event_pending;

    /* Tracing, under the locks of timing.c: the stream's lane in the trace, when its last timed
     * work ended, and the last pass of reading that found its work unfinished. */
    int lane;
    uint64_t timed_until, unfinished_in;

    /* The remaining fields belong to the stream's owner. */
    weft__link link;
    weft_task *waiter;
    /* A direct-mapped cache of points that the stream is already ordered after. */
    weft__point dependencies[WEFT__KNOWN_DEPENDENCIES];
    char *staging;                  /* a pinned buffer for small copies, or NULL */
    size_t staged;                  /* bytes of `staging` that unfinished work may be using */
    weft__cu_stream capture_stream; /* where graphs are captured; made when needed */

    /* blas_handle.c makes these when they are needed. */
    weft__cu_blas blas;                  /* for Weft's own products */
    weft__cu_blas lent_blas;             /* for the host's, through weft_gpu_handle */
    int lent_modes[WEFT__CU_BLAS_MODES]; /* the modes that lent_blas had when it was new */
    weft__cu_address workspace;          /* cuBLAS workspace for both handles */
};

static inline bool weft__point_reached(weft__point point) {
    return *point.stream->finished >= point.ticket;
}

static inline bool weft__stream_has_adopted(const weft__stream *stream) {
    return stream->handle != stream->own;
}

/* ---- These need no context bound. ---- */

/* From the idle ones; may wait. */
int weft__stream_take(weft__stream **stream, weft__context *context);

/* Returns a list of streams to their contexts. Does nothing if that generation has ended, so the
 * caller needs no reference to it. */
void weft__streams_give_back(weft__list *streams, uint64_t generation);

/* Takes an idle stream of the context, calls fn with it, and gives it back. Returns fn's result. */
int weft__stream_borrow(weft__context *context, int (*fn)(weft__stream *stream, void *arg),
                        void *arg);

/* Waits for all of the stream's work, without blocking the thread. The caller owns the stream, and
 * is inside weft__enter. */
int weft__stream_wait(weft__stream *stream);

/* Writes out what the finished kernels of the context have printed. May wait. */
void weft__context_flush_output(weft__context *context);

/* ---- These call the driver, and bind the contexts that they need. ---- */

/* Blocks the thread until the work now queued on the device's streams has finished. NULL means all
 * devices. Streams on which the host is capturing are skipped. */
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

/* Calls visit for each stream of the context, owned or idle. True if any call returned true. */
bool weft__streams_visit(weft__context *context, bool (*visit)(weft__stream *stream));

/* Whether the host is capturing a graph on stream->handle. The second function gives an error if it
 * is. The caller owns the stream or holds its lock. */
bool weft__stream_is_captured(const weft__stream *stream);
int weft__stream_refuse_captured(const weft__stream *stream);

/* Makes the stream's later work wait, on the GPU, for the point. If the point's ticket has not been
 * issued yet, it waits only for the work that has. */
int weft__stream_order_after(weft__stream *stream, weft__point point);

/* Fails unless `foreign`, a stream of the host's, belongs to that primary context, is not being
 * captured, and is not CUDA's per-thread stream. */
int weft__stream_check_foreign(const weft__context *primary, weft__cu_stream foreign);

/* Makes `later` wait for the work now on `earlier`, using the stream's event. Both belong to the
 * stream's context. */
int weft__stream_link(weft__stream *stream, weft__cu_stream earlier, weft__cu_stream later);

/* Sets stream->handle, and orders the new handle after the work on the old one. The handle changes
 * even if the ordering fails. */
int weft__stream_redirect(weft__stream *stream, weft__cu_stream handle);
