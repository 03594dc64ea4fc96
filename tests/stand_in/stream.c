/* The stand-in's streams, events and graphs. */
#include "tests/stand_in/stand_in.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct CUevent_st {
    weft__cu_context context;
    weft__cu_stream stream;
    uint64_t count;
    bool is_timed;
    uint64_t time; /* once the stream has completed that many */
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
    struct CUevent_st last_launch; /* launches of one graph do not overlap */
};

static weft__list strict_captures;
static _Thread_local unsigned capture_mode TLS_MODEL;

result cuThreadExchangeStreamCaptureMode(unsigned *mode) {
    unsigned before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

result stand_in_check_unsafe(void) {
    if (stand_in_check()) return INVALID_CONTEXT;
    if (capture_mode == WEFT__CU_CAPTURE_RELAXED) return 0;
    pthread_mutex_lock(&stand_in_lock);
    for (weft__link *link = strict_captures.first; link; link = link->next)
        weft__container(link, struct CUstream_st, strict)->broken = true;
    result error = strict_captures.first ? CAPTURE_UNSUPPORTED : 0;
    pthread_mutex_unlock(&stand_in_lock);
    return error;
}

/* Takes the lock, looks up the default stream, and says whether the stream may be used. */
static result begin(weft__cu_stream *handle, bool capturable) {
    pthread_mutex_lock(&stand_in_lock);
    if (stand_in_check()) return INVALID_CONTEXT;
    if ((uintptr_t)*handle <= WEFT__CU_LEGACY_STREAM) *handle = &stand_in_current()->default_stream;
    weft__cu_stream stream = *handle;
    if (stand_in_check_in(stream->context)) return INVALID_CONTEXT;
    if (stream->context->fault) return stream->context->fault;
    if (!stream->capture) return 0;
    if (stream->broken) return CAPTURE_INVALIDATED;
    stream->broken = !capturable;
    return capturable ? 0 : CAPTURE_UNSUPPORTED;
}

static result end(result outcome) {
    pthread_mutex_unlock(&stand_in_lock);
    return outcome;
}

static result submit(weft__cu_stream stream, operation work, bool capturable) {
    result error = begin(&stream, capturable);
    if (!error) stand_in_append(stream, work);
    return end(error);
}

result stand_in_submit(weft__cu_stream stream, operation work) {
    return submit(stream, work, true);
}

result stand_in_submit_now(weft__cu_stream stream, operation work) {
    return submit(stream, work, false);
}

result cuStreamCreate(weft__cu_stream *stream, unsigned flags) {
    if (stand_in_check()) return INVALID_CONTEXT;
    if (flags != WEFT__CU_STREAM_NON_BLOCKING) return INVALID_VALUE;
    *stream = stand_in_new(sizeof **stream);
    (*stream)->context = stand_in_current();
    return 0;
}

result cuStreamGetCtx(weft__cu_stream stream, weft__cu_context *context) {
    *context = (uintptr_t)stream <= WEFT__CU_LEGACY_STREAM ? stand_in_current() : stream->context;
    return *context ? 0 : INVALID_CONTEXT;
}

static result synchronize(weft__cu_stream stream) {
    result error = begin(&stream, false);
    if (error == INVALID_CONTEXT || (error && error != stream->context->fault)) return end(error);
    stand_in_await(stream);
    stand_in_observe(stream, stream->completed);
    if (*stream->context->output) fputs(stream->context->output, stdout);
    *stream->context->output = '\0';
    return end(stream->context->fault);
}

result cuStreamSynchronize(weft__cu_stream stream) {
    result error = stand_in_check_unsafe();
    return error ? error : synchronize(stream);
}

result cuStreamDestroy(weft__cu_stream stream) {
    result error = synchronize(stream);
    pthread_mutex_lock(&stand_in_lock);
    if (error != INVALID_CONTEXT) stand_in_bury(stream);
    return end(error);
}

result cuStreamQuery(weft__cu_stream stream) {
    result error = stand_in_check_unsafe();
    if (error) return error;
    error = begin(&stream, false);
    return end(error ? error : stream->completed < stream->queued ? NOT_READY : 0);
}

typedef struct word {
    _Atomic uint64_t *address;
    uint64_t value;
} word;

static result write_word(void *data) {
    *((word *)data)->address = ((word *)data)->value;
    return 0;
}

result cuStreamWriteValue64(weft__cu_stream stream, weft__cu_address address, uint64_t value,
                            unsigned flags) {
    if (getenv("STAND_IN_NO_STREAM_WRITES")) return NOT_SUPPORTED;
    if (flags || address % sizeof value) return INVALID_VALUE;
    word data = {(void *)address, value};
    return stand_in_submit(stream, (operation){write_word, &data, sizeof data});
}

typedef struct callback {
    void (*fn)(void *);
    void *arg;
} callback;

static result call_host(void *data) {
    ((callback *)data)->fn(((callback *)data)->arg);
    return 0;
}

result cuLaunchHostFunc(weft__cu_stream stream, void (*fn)(void *), void *arg) {
    return stand_in_submit(stream, (operation){call_host, &(callback){fn, arg}, sizeof(callback)});
}

/* ---- Events. They would join other streams to a capture, which counts as breaking it. ---- */

result cuEventCreate(weft__cu_event *event, unsigned flags) {
    if (stand_in_check()) return INVALID_CONTEXT;
    *event = stand_in_new(sizeof **event);
    (*event)->context = stand_in_current();
    (*event)->is_timed = !(flags & WEFT__CU_EVENT_UNTIMED);
    return 0;
}

static bool has_happened(weft__cu_event event) {
    return !event->stream || event->stream->completed >= event->count;
}

static result note_time(void *data) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    (*(weft__cu_event *)data)->time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return 0;
}

/* A stream may still be going to write the time. */
static void settle(weft__cu_event event) {
    if (event->is_timed && !has_happened(event)) stand_in_await(event->stream);
}

result cuEventDestroy(weft__cu_event event) {
    if (stand_in_check_in(event->context)) return INVALID_CONTEXT;
    pthread_mutex_lock(&stand_in_lock);
    settle(event);
    pthread_mutex_unlock(&stand_in_lock);
    stand_in_delete(event);
    return 0;
}

result cuEventRecord(weft__cu_event event, weft__cu_stream stream) {
    result error = begin(&stream, false);
    if (!error) error = stand_in_check_in(event->context);
    if (error) return end(error);
    settle(event);
    if (event->is_timed)
        stand_in_append(stream, (operation){note_time, (void *)&event, sizeof event});
    *event = (struct CUevent_st){stream->context, stream, stream->queued, event->is_timed};
    return end(0);
}

result cuEventQuery(weft__cu_event event) {
    result error = stand_in_check_unsafe();
    if (error) return error;
    pthread_mutex_lock(&stand_in_lock);
    return end(event->context->fault ? event->context->fault : has_happened(event) ? 0 : NOT_READY);
}

result cuEventSynchronize(weft__cu_event event) {
    result error = stand_in_check_unsafe();
    if (error) return error;
    pthread_mutex_lock(&stand_in_lock);
    if (!has_happened(event)) stand_in_await(event->stream);
    stand_in_observe(event->stream, event->count);
    return end(event->context->fault);
}

static result check_time(weft__cu_event event) {
    if (stand_in_check_in(event->context)) return INVALID_CONTEXT;
    if (!event->is_timed || !event->stream) return INVALID_HANDLE;
    if (event->context->fault) return event->context->fault;
    return has_happened(event) ? 0 : NOT_READY;
}

result cuEventElapsedTime(float *milliseconds, weft__cu_event from, weft__cu_event to) {
    pthread_mutex_lock(&stand_in_lock);
    result error = check_time(from);
    if (!error) error = check_time(to);
    if (!error) *milliseconds = (float)((double)(int64_t)(to->time - from->time) / 1e6);
    return end(error);
}

static void follow(weft__cu_stream stream, const struct CUevent_st *event) {
    stand_in_append(stream, (operation){.after = event->stream, .after_count = event->count});
}

result cuStreamWaitEvent(weft__cu_stream stream, weft__cu_event event, unsigned flags) {
    (void)flags;
    result error = begin(&stream, false);
    if (!error) follow(stream, event);
    return end(error);
}

/* ---- Graphs. ---- */

result cuStreamBeginCapture(weft__cu_stream stream, unsigned mode) {
    result error = begin(&stream, false);
    if (error) return end(error);
    stream->capture = stand_in_new(sizeof *stream->capture);
    stream->capture->device = stream->context->device;
    stream->broken = false;
    stream->relaxed = mode == WEFT__CU_CAPTURE_RELAXED;
    if (!stream->relaxed) weft__list_append(&strict_captures, &stream->strict);
    stream->capturer = pthread_self();
    return end(0);
}

result cuStreamIsCapturing(weft__cu_stream stream, unsigned *status) {
    pthread_mutex_lock(&stand_in_lock);
    *status =
        (uintptr_t)stream > WEFT__CU_LEGACY_STREAM && stream->capture ? 1 + stream->broken : 0;
    return end(stand_in_check());
}

result cuGraphDestroy(weft__cu_graph graph) {
    stand_in_clear_graph(graph);
    stand_in_delete(graph);
    return stand_in_check();
}

result cuStreamEndCapture(weft__cu_stream stream, weft__cu_graph *graph) {
    result error = begin(&stream, true);
    *graph = NULL;
    if (!stream || !stream->capture) return end(ILLEGAL_STATE);
    if (!stream->relaxed && !pthread_equal(stream->capturer, pthread_self()))
        error = CAPTURE_WRONG_THREAD;
    if (error)
        cuGraphDestroy(stream->capture);
    else
        *graph = stream->capture;
    if (!stream->relaxed) weft__list_remove(&strict_captures, &stream->strict);
    stream->capture = NULL;
    return end(error);
}

result cuGraphInstantiateWithFlags(weft__cu_executable *executable, weft__cu_graph graph,
                                   unsigned long long flags) {
    if (stand_in_check()) return INVALID_CONTEXT;
    if (flags || !graph) return INVALID_VALUE;
    *executable = stand_in_new(sizeof **executable);
    (*executable)->graph.device = graph->device;
    stand_in_copy_graph(&(*executable)->graph, graph);
    return 0;
}

result cuGraphLaunch(weft__cu_executable executable, weft__cu_stream stream) {
    result error = begin(&stream, false);
    if (error) return end(error);
    if (executable->graph.device != stream->context->device) return end(INVALID_VALUE);
    follow(stream, &executable->last_launch);
    stand_in_replay(stream, &executable->graph);
    executable->last_launch = (struct CUevent_st){stream->context, stream, stream->queued};
    return end(0);
}

result cuGraphExecDestroy(weft__cu_executable executable) {
    stand_in_clear_graph(&executable->graph);
    stand_in_delete(executable);
    return stand_in_check();
}
