/* A task's way to the GPU: its stream, and the graph that it is recording. No other task sees it.
 */
#pragma once
#include "cuda_ctx/array.h"
#include <weft/task.h>

/* It lives on the recording task's stack, and so keeps what it points to alive. */
typedef struct weft__recording {
    weft__access *accesses; /* collected */
    size_t count, capacity;
    weft_gpu_array *workspace; /* for cuBLAS, since the graph may run on any stream */
} weft__recording;

typedef struct weft__queue {
    weft_task *task;
    uint64_t generation;
    weft__stream *stream;
    weft__recording *recording;
} weft__queue;

/* Brackets a public function: enters the runtime, holds the device, and finds the task's queue.
 * Entering gives NULL and sets *error if it fails. Leaving returns its error. Brackets nest. */
weft__queue *weft__queue_enter(int *error);
int weft__queue_leave(weft__queue *queue, int error);

/* An error if the task is recording. what is "a download" or the like. */
int weft__queue_refuse_recording(const weft__queue *queue, const char *what);

typedef struct weft__work {
    const weft__access *accesses;
    size_t count;
    int (*issue)(weft__cu_stream stream, void *arg); /* calls the driver; NULL only orders */
    void *arg;
    bool blocks; /* issue may block its thread */
} weft__work;

/* Queues work after whatever it conflicts with, or adds it to the graph being recorded. */
int weft__queue_submit(weft__queue *queue, const weft__work *work);
