/* Freeing pooled memory in stream order.
 *
 * The driver returns a pool's memory to the device only once the host has synchronized with the
 * free. Weft's waits read a ticket and do not synchronize, so the trimming thread records an event
 * behind each stream's frees, and synchronizes with that event after it has happened. */
#include "cuda_ctx/stream/free.h"
#include "base/runtime/memory.h"

typedef struct weft__deferred_free {
    struct weft__deferred_free *next;
    weft__cu_address address;
} deferred_free;

static void queue_free(weft__stream *stream, weft__cu_address address) {
    weft__cu.cuMemFreeAsync(address, stream->handle);
    stream->has_new_frees = true;
}

/* With no memory for the note, the block stays allocated. */
static void defer_free(weft__stream *stream, weft__cu_address address) {
    deferred_free *note = weft__alloc_no_error(sizeof *note);
    if (!note) return;
    *note = (deferred_free){stream->deferred, address};
    stream->deferred = note;
}

typedef struct request {
    weft__stream *stream;
    weft__cu_address address;
} request;

static int queue_or_defer(void *arg) {
    const request *self = arg;
    weft__lock_acquire(&self->stream->lock);
    (weft__stream_is_captured(self->stream) ? defer_free : queue_free)(self->stream, self->address);
    weft__lock_release(&self->stream->lock);
    return 0;
}

void weft__stream_free(weft__stream *stream, weft__cu_address address) {
    weft__context_bind(stream->context, queue_or_defer, &(request){stream, address});
}

void weft__frees_resume(weft__stream *stream) {
    for (deferred_free *note; (note = stream->deferred); weft__free(note)) {
        stream->deferred = note->next;
        queue_free(stream, note->address);
    }
}

/* The stream's lock is held. If the driver fails, the frees go unobserved until later ones. */
static void record_free_event(weft__stream *stream) {
    stream->has_new_frees = false;
    if (!stream->free_event && weft__cu.cuEventCreate(&stream->free_event, WEFT__CU_EVENT_UNTIMED))
        return;
    stream->free_event_pending = !weft__cu.cuEventRecord(stream->free_event, stream->handle);
}

static void poll_free_event(weft__stream *stream) {
    if (!stream->free_event_pending ||
        weft__cu.cuEventQuery(stream->free_event) == WEFT__CU_NOT_READY)
        return;
    weft__cu.cuEventSynchronize(stream->free_event);
    stream->free_event_pending = false;
}

static bool observe_stream(weft__stream *stream) {
    poll_free_event(stream);
    weft__lock_acquire(&stream->lock);
    if (!weft__stream_is_captured(stream)) {
        weft__frees_resume(stream);
        if (stream->has_new_frees && !stream->free_event_pending) record_free_event(stream);
    }
    bool unfinished = stream->has_new_frees || stream->deferred || stream->free_event_pending;
    weft__lock_release(&stream->lock);
    return unfinished;
}

static int observe_context(void *context) { return weft__streams_visit(context, observe_stream); }

bool weft__frees_observe(weft__context *context) {
    return weft__context_bind(context, observe_context, context) == 1; /* errors are negative */
}

void weft__frees_close(weft__stream *stream) {
    stream->handle = stream->own; /* an adopted stream may still be captured */
    weft__frees_resume(stream);
    if (stream->free_event) weft__cu.cuEventDestroy(stream->free_event);
}
