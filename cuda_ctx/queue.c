/* Giving each task a stream, and the one path by which all work reaches it. */
#include "cuda_ctx/queue.h"
#include "base/memory.h"
#include "sched/call.h"
#include <string.h>
#include <weft/error.h>
#include <weft/gc.h>

/* ---- The task's queue. ---- */

/* Work still on the stream goes on, and the arrays that it uses remember it. */
static void end_queue(void *value) {
    weft__queue *queue = value;
    if (queue->generation) weft__stream_give_back(queue->stream, queue->generation);
    weft__free(queue);
}

static const weft_local key = {end_queue};

static int find_queue(weft__queue **found, weft_task *self) {
    weft__queue *queue = weft_local_get(&key);
    int error = 0;
    if (!queue) {
        queue = weft__alloc(sizeof *queue);
        error = queue ? weft_local_set(&key, queue) : WEFT_ENOMEM;
        if (error) {
            weft__free(queue);
            return error;
        }
    }
    if (queue->generation != weft__device.generation) error = weft__stream_take(&queue->stream);
    if (error) return error;
    queue->generation = weft__device.generation;
    queue->task = self;
    *found = queue;
    return 0;
}

weft__queue *weft__queue_enter(int *error) {
    weft_task *self = weft__enter(error);
    if (!self) return NULL;
    weft__queue *queue = NULL;
    *error = weft__device_hold();
    if (!*error) {
        *error = find_queue(&queue, self);
        if (!queue) weft__device_drop();
    }
    if (!queue) weft__leave(self);
    return queue;
}

int weft__queue_leave(weft__queue *queue, int error) {
    weft__device_drop();
    weft__leave(queue->task);
    return error;
}

int weft__queue_refuse_recording(const weft__queue *queue, const char *what) {
    return queue->recording ? weft_fail(WEFT_EINVAL, "%s cannot be part of a graph", what) : 0;
}

/* ---- Submitting. ---- */

typedef struct submission {
    weft__stream *stream;
    const weft__work *work;
} submission;

/* The ticket is spent even on failure, since some of the arrays may have noted it. */
static int issue_in_order(void *arg) {
    weft__stream *stream = ((submission *)arg)->stream;
    const weft__work *work = ((submission *)arg)->work;
    size_t claimed = 0;
    int error = 0;
    while (claimed < work->count && !error) {
        const weft__access *access = &work->accesses[claimed];
        error = weft__memory_claim(access->array->memory, access->span, stream);
        if (!error) claimed++;
    }
    if (!error && work->issue) error = work->issue(stream->handle, work->arg);
    stream->issued++;
    while (claimed > 0) weft__memory_drop(work->accesses[--claimed].array->memory);
    return error;
}

static int issue_to_recorder(void *arg) {
    const submission *submitted = arg;
    return submitted->work->issue(submitted->stream->recorder, submitted->work->arg);
}

/* Spans that touch are joined, so that a graph's launch has few to claim. */
static int record_access(weft__recording *recording, weft__access next) {
    int error = weft__memory_check(next.array->memory);
    if (error) return error;
    for (size_t i = 0; i < recording->count; i++) {
        weft__span *span = &recording->accesses[i].span;
        if (recording->accesses[i].array->memory != next.array->memory ||
            span->write != next.span.write || span->begin > next.span.end ||
            next.span.begin > span->end)
            continue;
        if (next.span.begin < span->begin) span->begin = next.span.begin;
        if (next.span.end > span->end) span->end = next.span.end;
        return 0;
    }
    if (recording->count == recording->capacity) {
        size_t capacity = 2 * recording->capacity + 16;
        weft__access *grown = weft_gc_alloc(capacity * sizeof *grown);
        if (!grown) return WEFT_ENOMEM;
        if (recording->count) memcpy(grown, recording->accesses, recording->count * sizeof *grown);
        recording->accesses = grown;
        recording->capacity = capacity;
    }
    recording->accesses[recording->count++] = next;
    return 0;
}

int weft__queue_submit(weft__queue *queue, const weft__work *work) {
    submission submitted = {queue->stream, work};
    if (!queue->recording)
        return work->blocks ? weft__device_run_blocking(issue_in_order, &submitted)
                            : weft__device_run(issue_in_order, &submitted);
    int error = 0;
    for (size_t i = 0; i < work->count && !error; i++)
        error = record_access(queue->recording, work->accesses[i]);
    return error ? error : weft__device_run(issue_to_recorder, &submitted);
}

/* ---- The public functions that need no more than a queue. ---- */

bool weft_gpu_available(void) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    return queue && weft__queue_leave(queue, 0) == 0;
}

int weft_gpu_describe(weft_gpu_info *info) {
    if (!info || info->size < sizeof *info)
        return weft_fail(WEFT_EINVAL, "weft_gpu_describe needs a weft_gpu_info with its size set");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return error;
    size_t size = info->size;
    memset(info, 0, size);
    *info = weft__device.info;
    info->size = size;
    return weft__queue_leave(queue, 0);
}

int weft_gpu_sync(void) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return error;
    error = weft__queue_refuse_recording(queue, "a wait");
    return weft__queue_leave(queue, error ? error : weft__stream_wait(queue->stream));
}
