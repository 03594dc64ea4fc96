/* Lending a task's arrays and handles to the host. The lease is a task-local that is set after the
 * queue's, so a task's end undoes it while the task still has its streams. */
#include "cuda_ctx/kernel/blas_handle.h"
#include "cuda_ctx/queue/queue.h"
#include "sched/mutator.h"
#include "sched/task_state.h"
#include <weft/error.h>
#include <weft/gc.h>
#include <weft/gpu_interop.h>

/* Collected, and so it keeps its arrays alive. It also holds the generation, a pin and a place on
 * the thread's stack of contexts. */
typedef struct lease {
    weft__queue *queue;
    const weft__recording *recording;
    weft__work work;
    bool has_blas; /* the host has had the cuBLAS handle, and may have set its modes */
    weft__access accesses[];
} lease;

static weft__scope_kind acquiring = {"weft_gpu_acquire", weft_gpu_release};

WEFT__REGISTER static void register_scope(void) { weft__scope_register(&acquiring); }

static void push_context(void *context) { weft__cu.cuCtxPushCurrent(context); }
static void pop_context(void *context) { weft__cu.cuCtxPopCurrent(context); }

/* The arrays note a second use, whose ticket comes after the host's work. */
static int end_lease(lease *self) {
    weft__queue *queue = self->queue;
    int error = 0;
    if (queue->recording != self->recording)
        error = weft_fail(WEFT_EINVAL, "the arrays were acquired in a recording that has ended");
    else
        error = weft__queue_submit(queue, &self->work);
    weft__run_safe(pop_context, &(weft__cu_context){0});
    weft_unpin();
    queue->acquired = false;
    queue->stream->lent = false;
    weft__scope_end(queue->task, &acquiring);
    weft__work_drop(&self->work);
    weft__gpu_drop();
    return error;
}

static void abandon_lease(void *self) {
    if (!weft__gpu_forked) end_lease(self);
}

static const weft_local lease_key = {abandon_lease};

static int make_lease(lease **made, weft__queue *queue, const weft_gpu_arg *arrays, size_t count) {
    lease *self = *made = weft_gc_alloc(sizeof *self + count * sizeof *self->accesses);
    if (!self) return WEFT_ENOMEM;
    *self = (lease){queue, queue->recording, {self->accesses, count, .claimed = true}};
    for (size_t index = 0; index < count; index++) {
        if (!arrays[index].read == !arrays[index].write || arrays[index].value)
            return weft_fail(WEFT_EINVAL, "array %zu must set one of read and write", index);
        self->accesses[index] = weft__arg_access(&arrays[index]);
    }
    return 0;
}

static int acquire(weft__queue *queue, void **addresses, const weft_gpu_arg *arrays, size_t count) {
    if (count && (!addresses || !arrays))
        return weft_fail(WEFT_EINVAL, "it needs the arrays, and a place for their addresses");
    if (count > WEFT_GPU_MAX_ARGS)
        return weft_fail(WEFT_EINVAL, "it takes at most %d arrays", WEFT_GPU_MAX_ARGS);
    if (queue->acquired) return weft_fail(WEFT_EINVAL, "the task has already acquired arrays");
    lease *self = NULL;
    int error = make_lease(&self, queue, arrays, count);
    if (error || (error = weft__work_claim(&self->work, queue->stream))) return error;
    error = weft__queue_submit(queue, &self->work);
    if (!error && !(error = weft_pin()) && (error = weft_local_set(&lease_key, self))) weft_unpin();
    if (error) {
        weft__work_drop(&self->work);
        return error;
    }
    weft__gpu_hold_generation(queue->generation);
    weft__run_safe(push_context, queue->stream->context->handle);
    queue->acquired = true;
    weft__scope_begin(queue->task, &acquiring);
    for (size_t index = 0; index < count; index++)
        addresses[index] = (void *)weft__access_address(&self->accesses[index]);
    return 0;
}

int weft_gpu_acquire(const weft_gpu_arg *arrays, size_t count, void **addresses) {
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (queue) error = acquire(queue, addresses, arrays, count);
    return weft__queue_leave(queue, __func__, error);
}

static int release(void) {
    lease *self = weft_local_get(&lease_key);
    if (!self) return weft_fail(WEFT_EINVAL, "the task has acquired nothing");
    weft_local_set(&lease_key, NULL);
    return end_lease(self);
}

int weft_gpu_release(void) {
    int error;
    weft__queue *queue = weft__queue_enter_bare(&error);
    return weft__queue_leave(queue, __func__, queue ? release() : error);
}

static int lend_blas(weft__queue *queue, void **handle) {
    lease *self = weft_local_get(&lease_key);
    int error = weft__blas_lend(handle, queue, !self->has_blas);
    self->has_blas |= !error;
    return error;
}

static int find_handle(weft__queue *queue, void **handle, weft_gpu_handle_kind kind) {
    if (!handle) return weft_fail(WEFT_EINVAL, "it needs a place for the handle");
    if (!queue->acquired)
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
    weft__queue *queue = weft__queue_enter_bare(&error);
    return weft__queue_leave(queue, __func__, queue ? find_handle(queue, handle, kind) : error);
}
