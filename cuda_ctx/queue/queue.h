/* A task's way to the GPU: its streams, and the graph that it is recording. No other task sees the
 * queue. */
#pragma once
#include "cuda_ctx/queue/work.h"

typedef struct weft__queue {
    weft_task *task;
    uint64_t generation;
    weft__list streams;             /* one on each device that it has used */
    weft__stream *stream;           /* the one in use, if any */
    weft__recording *recording;     /* its own, or that of the task whose loop or fork it runs */
    weft_gpu_array *lent_workspace; /* of the host's products there; the recording keeps it alive */
    /* Non-NULL between weft_gpu_acquire and weft_gpu_release, and calling it ends that interval.
     * The task is pinned meanwhile. */
    int (*release)(void);
    bool host_has_queued; /* it has had the stream's handle since the last weft_gpu_sync */
} weft__queue;

static inline bool weft__queue_has_acquired(const weft__queue *queue) { return queue->release; }

/* Brackets a public function: enters the runtime, holds the generation, and finds the task's queue,
 * with a stream on its device. Entering gives NULL and sets *error if it fails. Leaving takes that
 * NULL too, and returns the error, whose cause it starts with the call, if any, and the task.
 * Brackets nest. */
weft__queue *weft__queue_enter(int *error);
int weft__queue_leave(weft__queue *queue, const char *call, int error);

/* Entering for a call that needs no stream, and so opens no device. */
weft__queue *weft__queue_enter_no_stream(int *error);

/* An error if the task is recording. what is "a download" or the like. */
int weft__queue_refuse_recording(const weft__queue *queue, const char *what);

/* An error if the stream in use must stay as it is. */
int weft__queue_refuse_change(const weft__queue *queue);

/* Has the task go on in its device's primary context. */
int weft__queue_move_to_primary(weft__queue *queue);

/* Queues work on the stream in use, or adds it to the graph being recorded. */
int weft__queue_submit(weft__queue *queue, const weft__work *work);

/* Waits for the work that conflicts with an access, and for the rest of the stream in use. */
int weft__queue_await(weft__queue *queue, const weft__access *access);
