/* CUDA graphs, made by capturing a stream while the host's function queues work.
 *
 * The capture is in relaxed mode, and on a stream that nothing else uses. So the task may change
 * threads while it records, its thieves may take part, and no other task's allocation, free or wait
 * can invalidate the capture. A graph keeps the list of its accesses, and is launched as one piece
 * of work with those accesses. */
#include "base/runtime/memory.h"
#include "cuda_ctx/queue/init.h"
#include "cuda_ctx/queue/queue.h"
#include "gc/heap/type.h"
#include "sched/mutator.h"
#include <weft/error.h>
#include <weft/gc.h>

/* The instantiated graph. It is outside the collected heap, and a cleaner destroys it after the
 * weft_gpu_graph has died. */
typedef struct executable {
    weft__resource resource;
    weft__cleaner cleaner;
    weft__lock lock; /* the driver lets one thread at a time use the handle */
    weft__cu_executable handle;
} executable;

struct weft_gpu_graph {
    executable *executable;
    const weft__access *accesses;
    size_t count;
};

/* The driver lets a launch that is under way finish first. */
static void destroy(weft__resource *resource) {
    weft__cu.cuGraphExecDestroy(weft__container(resource, executable, resource)->handle);
}

static int destroy_early(void *resource) {
    weft__resource_remove(resource);
    destroy(resource);
    return 0;
}

static void clean_up(weft__cleaner *cleaner) {
    executable *dead = weft__container(cleaner, executable, cleaner);
    if (dead->handle && weft__generation_retain(dead->resource.generation)) {
        weft__context_run(dead->resource.context, destroy_early, &dead->resource);
        weft__generation_release();
    }
    weft__free(dead);
}

typedef struct capture {
    weft__stream *stream;
    executable *executable; /* NULL abandons the capture */
} capture;

static int begin_capture(void *arg) {
    weft__cu_stream *handle = &((capture *)arg)->stream->capture_stream;
    weft__cu_result result =
        *handle ? 0 : weft__cu.cuStreamCreate(handle, WEFT__CU_STREAM_NON_BLOCKING);
    if (!result) result = weft__cu.cuStreamBeginCapture(*handle, WEFT__CU_CAPTURE_RELAXED);
    return weft__cu_check(result, "starting a graph");
}

static int end_capture(void *arg) {
    executable *made = ((capture *)arg)->executable;
    weft__cu_graph graph = NULL;
    weft__cu_executable handle = NULL;
    weft__cu_result result =
        weft__cu.cuStreamEndCapture(((capture *)arg)->stream->capture_stream, &graph);
    if (made && !result) result = weft__cu.cuGraphInstantiateWithFlags(&handle, graph, 0);
    if (graph) weft__cu.cuGraphDestroy(graph);
    if (!made) return 0;
    if (result) return weft__cu_check(result, "making a graph");
    made->handle = handle;
    weft__resource_add(&made->resource, ((capture *)arg)->stream->context, destroy);
    return 0;
}

/* The host's function, and its result. */
typedef struct record_call {
    int (*record)(void *arg);
    void *arg;
    int error;
} record_call;

static void call_host(void *arg) {
    record_call *host = arg;
    host->error = host->record(host->arg);
}

static int record_graph(weft__gpu_queue *queue, weft_gpu_graph *graph, record_call *host) {
    weft__context *context = queue->stream->context;
    weft__recording *recording = weft_gc_alloc(sizeof *recording);
    if (!recording) return WEFT_ENOMEM;
    capture call = {queue->stream};
    int error = weft__context_run(context, begin_capture, &call);
    if (error) return error;
    *recording = (weft__recording){.context = context, .stream = queue->stream->capture_stream};
    weft__recording_begin(recording, queue->task);
    queue->recording = recording;
    weft__call_behind_barrier(queue->task, call_host, host, "the recording of a graph");
    error = host->error;
    if (weft__gpu_queue_has_acquired(queue)) {
        queue->release();
        if (!error) error = weft_fail(WEFT_EINVAL, "the recording did not release its arrays");
    }
    weft__recording_end(recording, queue->task);
    queue->recording = NULL;
    queue->lent_workspace = NULL;
    graph->accesses = recording->accesses;
    graph->count = recording->count;
    /* If the host's function called fork() and this is the child, starting fails and says why. */
    if (weft__gpu_forked) return weft__gpu_start();
    if (error) {
        weft__context_run(context, end_capture, &call); /* leaves weft_last_error as it is */
        return error;
    }
    call.executable = graph->executable;
    return weft__context_run_blocking(context, end_capture, &call);
}

static int make_graph(weft__gpu_queue *queue, weft_gpu_graph **made, record_call *host) {
    if (!made || !host->record) return weft_fail(WEFT_EINVAL, "it needs a place and a function");
    int error = weft__gpu_queue_refuse_recording(queue, "another graph");
    if (!error && weft__gpu_queue_has_acquired(queue)) error = weft__gpu_queue_refuse_change(queue);
    if (!error) error = weft__cu_require(WEFT__CU_GRAPHS);
    if (error) return error;
    weft__cleaners_keep_up();
    weft_gpu_graph *graph = weft_gc_alloc_typed(WEFT__GPU_TYPE, sizeof *graph);
    if (!graph || !(graph->executable = weft__alloc(sizeof(executable)))) return WEFT_ENOMEM;
    error = weft__cleaner_add(&graph->executable->cleaner, graph, clean_up);
    if (error) weft__free(graph->executable);
    if (!error) error = record_graph(queue, graph, host);
    if (!error) *made = graph;
    return error;
}

int weft_gpu_graph_new(weft_gpu_graph **graph, int (*record)(void *arg), void *arg) {
    record_call host = {record, arg};
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (queue) error = make_graph(queue, graph, &host);
    return weft__gpu_queue_leave(queue, host.error ? NULL : __func__, error);
}

static int issue_graph(weft__cu_stream stream, void *arg) {
    executable *launched = arg;
    weft__lock_acquire(&launched->lock);
    weft__cu_result result = weft__cu.cuGraphLaunch(launched->handle, stream);
    weft__lock_release(&launched->lock);
    return weft__cu_check(result, "launching a graph");
}

/* A graph's nodes run in the context that recorded them, whatever the launching stream's context. A
 * wait must then check that context for faults too. */
static int launch_graph(weft__gpu_queue *queue, weft_gpu_graph *graph) {
    if (!graph) return weft_fail(WEFT_EINVAL, "it needs a graph");
    executable *launched = graph->executable;
    int error = weft__gpu_queue_refuse_recording(queue, "another graph");
    if (!error) error = weft__generation_check(launched->resource.generation, "the graph");
    if (error) return error;
    weft__context *home = launched->resource.context, *here = queue->stream->context;
    if (home->device != here->device)
        return weft_fail(WEFT_EINVAL, "the graph is for GPU %d, but the task has selected GPU %d",
                         home->device->info.device, here->device->info.device);
    if (home != here) home->has_dependents = true;
    error = weft__gpu_queue_submit(
        queue, &(weft__work){graph->accesses, graph->count, issue_graph, launched, "graph"});
    weft_gc_keep_alive(graph);
    return error;
}

int weft_gpu_graph_launch(weft_gpu_graph *graph) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? launch_graph(queue, graph) : error);
}
