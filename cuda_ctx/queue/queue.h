/* A task's GPU state: its streams, and the graph that it is recording. The queue is a task-local,
 * which no other task sees. Every public GPU function that calls the driver starts by finding
 * it. */
#pragma once
#include "cuda_ctx/queue/work.h"

typedef struct weft__gpu_queue {
    weft_task *task;
    uint64_t generation;
    weft__list streams;         /* one on each device that the task has used */
    weft__stream *stream;       /* the stream on the selected device, or NULL before the first */
    weft__recording *recording; /* the task's own recording or, for a thief, its owner's */
    /* CuBLAS workspace for the host's products in `recording`, which keeps it alive. */
    weft_gpu_array *lent_workspace;
    bool has_workspace; /* one of its streams may have a private one */
    /* Non-NULL between weft_gpu_acquire and weft_gpu_release, and calling it ends that interval.
     * The task is pinned meanwhile. */
    int (*release)(void);
    bool host_has_queued; /* the host has had the stream's handle since the last weft_gpu_sync */
} weft__gpu_queue;

static inline bool weft__gpu_queue_has_acquired(const weft__gpu_queue *queue) {
    return queue->release;
}

/* These enclose a public function, and may nest. Entering calls weft__enter, takes a reference
 * to the generation, and returns the task's queue, with a stream on the selected device. On failure
 * it returns NULL and sets *error.
 *
 * Leaving also accepts that NULL, and returns `error`. Unless `call` is NULL, it prefixes an
 * error's message with `call` and the task's name. */
weft__gpu_queue *weft__gpu_queue_enter(int *error);
int weft__gpu_queue_leave(weft__gpu_queue *queue, const char *call, int error);

/* weft__gpu_queue_enter for a call that needs no stream. It opens no device. */
weft__gpu_queue *weft__gpu_queue_enter_no_stream(int *error);

/* Fails if the task is recording. `what` names the operation, such as "a download". */
int weft__gpu_queue_refuse_recording(const weft__gpu_queue *queue, const char *what);

/* Fails if queue->stream must not change: while the task is recording, has acquired arrays or has
 * adopted a stream. */
int weft__gpu_queue_refuse_change(const weft__gpu_queue *queue);

/* Replaces queue->stream by a stream in the device's primary context, ordered after the old
 * stream. */
int weft__gpu_queue_move_to_primary(weft__gpu_queue *queue);

/* Queues work on queue->stream, or adds it to the graph that is being recorded. */
int weft__gpu_queue_submit(weft__gpu_queue *queue, const weft__work *work);

/* Waits for the work that conflicts with the access, and for all work on queue->stream. */
int weft__gpu_queue_await(weft__gpu_queue *queue, const weft__access *access);
