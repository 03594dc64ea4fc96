/* Sending a task's work to a stream of the host's. The adoption is a task-local that is set after
 * the queue's, so a task's end undoes it while the task still has its streams. */
#include "cuda_ctx/queue/queue.h"
#include <weft/error.h>
#include <weft/gpu_interop.h>

typedef struct adoption {
    weft__stream *stream;
    weft__cu_stream foreign;
} adoption;

static int check_and_redirect(void *arg) {
    const adoption *self = arg;
    int error = weft__stream_check_foreign(self->stream->context, self->foreign);
    return error ? error : weft__stream_redirect(self->stream, self->foreign);
}

static int go_back(void *stream) {
    return weft__stream_redirect(stream, ((weft__stream *)stream)->own);
}

static int disown(weft__stream *stream) {
    if (!stream || !weft__stream_has_adopted(stream)) return 0;
    return weft__context_run(stream->context, go_back, stream);
}

static void abandon_adoption(void *value) {
    weft__queue *queue = value;
    if (!weft__gpu_hold_generation(queue->generation)) return;
    disown(queue->stream);
    weft__gpu_drop();
}

static const weft_local adoption_key = {abandon_adoption};

static int adopt(weft__queue *queue, weft__cu_stream foreign) {
    int error = weft__queue_refuse_change(queue);
    if (!error) error = weft__cu_require(WEFT__CU_FOREIGN_STREAMS);
    if (!error) error = weft_local_set(&adoption_key, queue);
    if (!error) error = weft__queue_move_to_primary(queue);
    if (error) return error;
    weft__stream *stream = queue->stream;
    error = weft__context_run(stream->context, check_and_redirect, &(adoption){stream, foreign});
    if (error) disown(stream);
    return error;
}

int weft_gpu_stream_adopt(void *stream) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    return weft__queue_leave(queue, __func__, queue ? adopt(queue, stream) : error);
}

static int refuse_captured(void *stream) { return weft__stream_refuse_captured(stream); }

static int end_adoption(weft__queue *queue) {
    if (queue->recording || queue->acquired) return weft__queue_refuse_change(queue);
    if (!queue->stream || !weft__stream_has_adopted(queue->stream))
        return weft_fail(WEFT_EINVAL, "the task has adopted no stream");
    int error = weft__context_run(queue->stream->context, refuse_captured, queue->stream);
    if (error) return error;
    weft_local_set(&adoption_key, NULL);
    return disown(queue->stream);
}

int weft_gpu_stream_disown(void) {
    int error;
    weft__queue *queue = weft__queue_enter_bare(&error);
    return weft__queue_leave(queue, __func__, queue ? end_adoption(queue) : error);
}
