/* Letting the host queue its own CUDA work among a task's, in two ways.
 *
 * Between weft_gpu_acquire and weft_gpu_release the host has the addresses of some arrays, and may
 * borrow the task's stream and a cuBLAS handle. Both calls submit empty work that accesses the
 * arrays, so the host's work in between is ordered like any other. With weft_gpu_stream_adopt, the
 * task's work goes to a stream of the host's instead.
 *
 * Each state is kept in a task-local that is set after the queue's. Task-locals are destroyed in
 * reverse order, so the end of a task undoes the state while the task still has its streams. */
#include "base/runtime/check.h"
#include "cuda_ctx/kernel/blas_handle.h"
#include "cuda_ctx/queue/queue.h"
#include "sched/mutator.h"
#include "sched/task_state.h"
#include <weft/error.h>
#include <weft/gc.h>
#include <weft/gpu_interop.h>

/* ---- Acquiring arrays and handles. ---- */

/* The state between weft_gpu_acquire and weft_gpu_release. It is collected, so it keeps its arrays
 * alive. Meanwhile the arrays' memory and the generation are retained, the task is pinned to its
 * thread, and the stream's context is pushed on that thread. */
typedef struct acquisition {
    weft__gpu_queue *queue;
    const weft__recording *recording;
    weft__work work;
    bool has_blas; /* the host has had the cuBLAS handle, and may have set its modes */
    weft__access accesses[];
} acquisition;

static weft__scope_kind acquiring = {"weft_gpu_acquire", weft_gpu_release};

WEFT__REGISTER static void register_scope(void) { weft__scope_register(&acquiring); }

static void push_context(void *context) { weft__cu.cuCtxPushCurrent(context); }
static void pop_context(void *context) { weft__cu.cuCtxPopCurrent(context); }

/* Submits the accesses a second time, so that the arrays list a ticket that comes after the host's
 * work. */
static int end_acquisition(acquisition *self) {
    weft__gpu_queue *queue = self->queue;
    weft__check(weft__gpu_queue_has_acquired(queue));
    int error = 0;
    if (queue->recording != self->recording)
        error = weft_fail(WEFT_EINVAL, "the arrays were acquired in a recording that has ended");
    else
        error = weft__gpu_queue_submit(queue, &self->work);
    weft__run_safe(pop_context, &(weft__cu_context){0});
    weft_unpin();
    queue->release = NULL;
    queue->stream->lent = false;
    weft__scope_end(queue->task, &acquiring);
    weft__work_release(&self->work);
    weft__generation_release();
    return error;
}

static void abandon_acquisition(void *self) {
    if (!weft__gpu_forked) end_acquisition(self);
}

static const weft_local acquisition_key = {abandon_acquisition};

static int make_acquisition(acquisition **made, weft__gpu_queue *queue, const weft_gpu_arg *arrays,
                            size_t count) {
    acquisition *self = *made = weft_gc_alloc(sizeof *self + count * sizeof *self->accesses);
    if (!self) return WEFT_ENOMEM;
    *self = (acquisition){queue, queue->recording, {self->accesses, count, .is_retained = true}};
    for (size_t index = 0; index < count; index++) {
        if (!arrays[index].read == !arrays[index].write || arrays[index].value)
            return weft_fail(WEFT_EINVAL, "array %zu must set one of read and write", index);
        self->accesses[index] = weft__arg_access(&arrays[index]);
    }
    return 0;
}

static int acquire(weft__gpu_queue *queue, void **addresses, const weft_gpu_arg *arrays,
                   size_t count) {
    if (count && (!addresses || !arrays))
        return weft_fail(WEFT_EINVAL, "it needs the arrays, and a place for their addresses");
    if (count > WEFT_GPU_MAX_ARGS)
        return weft_fail(WEFT_EINVAL, "it takes at most %d arrays", WEFT_GPU_MAX_ARGS);
    if (weft__gpu_queue_has_acquired(queue))
        return weft_fail(WEFT_EINVAL, "the task has already acquired arrays");
    acquisition *self = NULL;
    int error = make_acquisition(&self, queue, arrays, count);
    if (error || (error = weft__work_retain(&self->work, queue->stream))) return error;
    error = weft__gpu_queue_submit(queue, &self->work);
    if (!error && !(error = weft_pin()) && (error = weft_local_set(&acquisition_key, self)))
        weft_unpin();
    if (error) {
        weft__work_release(&self->work);
        return error;
    }
    weft__generation_retain(queue->generation);
    weft__run_safe(push_context, queue->stream->context->handle);
    queue->release = weft_gpu_release;
    weft__scope_begin(queue->task, &acquiring);
    for (size_t index = 0; index < count; index++)
        addresses[index] = (void *)weft__access_address(&self->accesses[index]);
    return 0;
}

int weft_gpu_acquire(const weft_gpu_arg *arrays, size_t count, void **addresses) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (queue) error = acquire(queue, addresses, arrays, count);
    return weft__gpu_queue_leave(queue, __func__, error);
}

static int release(void) {
    acquisition *self = weft_local_get(&acquisition_key);
    if (!self) return weft_fail(WEFT_EINVAL, "the task has acquired nothing");
    weft_local_set(&acquisition_key, NULL);
    return end_acquisition(self);
}

int weft_gpu_release(void) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? release() : error);
}

static int lend_blas(weft__gpu_queue *queue, void **handle) {
    acquisition *self = weft_local_get(&acquisition_key);
    int error = weft__blas_lend(handle, queue, !self->has_blas);
    self->has_blas |= !error;
    return error;
}

static int find_handle(weft__gpu_queue *queue, void **handle, weft_gpu_handle_kind kind) {
    if (!handle) return weft_fail(WEFT_EINVAL, "it needs a place for the handle");
    if (!weft__gpu_queue_has_acquired(queue))
        return weft_fail(WEFT_EINVAL, "handles are lent only after weft_gpu_acquire");
    weft__stream *stream = queue->stream;
    switch (kind) {
    case WEFT_GPU_HANDLE_CONTEXT: *handle = stream->context->handle; return 0;
    case WEFT_GPU_HANDLE_STREAM:
        stream->lent = true;
        queue->host_has_queued = true;
        *handle = queue->recording ? queue->recording->stream : stream->handle;
        return 0;
    case WEFT_GPU_HANDLE_CUBLAS: return lend_blas(queue, handle);
    }
    return weft_fail(WEFT_EINVAL, "%d is not a kind of handle", (int)kind);
}

int weft_gpu_handle(weft_gpu_handle_kind kind, void **handle) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? find_handle(queue, handle, kind) : error);
}

/* ---- Adopting a stream. ---- */

typedef struct adoption {
    weft__stream *stream;
    weft__cu_stream foreign;
} adoption;

static int check_and_redirect(void *arg) {
    const adoption *self = arg;
    int error = weft__stream_check_foreign(self->stream->context, self->foreign);
    return error ? error : weft__stream_redirect(self->stream, self->foreign);
}

static int redirect_to_own(void *stream) {
    return weft__stream_redirect(stream, ((weft__stream *)stream)->own);
}

static int disown(weft__stream *stream) {
    if (!stream || !weft__stream_has_adopted(stream)) return 0;
    return weft__context_run(stream->context, redirect_to_own, stream);
}

static void abandon_adoption(void *value) {
    weft__gpu_queue *queue = value;
    if (!weft__generation_retain(queue->generation)) return;
    disown(queue->stream);
    weft__generation_release();
}

static const weft_local adoption_key = {abandon_adoption};

static int adopt(weft__gpu_queue *queue, weft__cu_stream foreign) {
    int error = weft__gpu_queue_refuse_change(queue);
    if (!error) error = weft__cu_require(WEFT__CU_FOREIGN_STREAMS);
    if (!error) error = weft_local_set(&adoption_key, queue);
    if (!error) error = weft__gpu_queue_move_to_primary(queue);
    if (error) return error;
    weft__stream *stream = queue->stream;
    error = weft__context_run(stream->context, check_and_redirect, &(adoption){stream, foreign});
    if (error) disown(stream);
    return error;
}

int weft_gpu_stream_adopt(void *stream) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? adopt(queue, stream) : error);
}

static int refuse_captured(void *stream) { return weft__stream_refuse_captured(stream); }

static int end_adoption(weft__gpu_queue *queue) {
    if (queue->recording || weft__gpu_queue_has_acquired(queue))
        return weft__gpu_queue_refuse_change(queue);
    if (!queue->stream || !weft__stream_has_adopted(queue->stream))
        return weft_fail(WEFT_EINVAL, "the task has adopted no stream");
    int error = weft__context_run(queue->stream->context, refuse_captured, queue->stream);
    if (error) return error;
    weft_local_set(&adoption_key, NULL);
    return disown(queue->stream);
}

int weft_gpu_stream_disown(void) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? end_adoption(queue) : error);
}
