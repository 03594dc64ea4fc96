/* Checking work, ordering it and handing it to the driver. */
#include "cuda_ctx/queue/work.h"
#include "base/trace/trace.h"
#include "cuda_ctx/stream/timing.h"
#include <weft/error.h>
#include <weft/gc.h>

static int claim(const weft__access *access, int device, bool any_device) {
    weft__memory *memory = access->array->memory;
    if (memory->read_only && access->span.write)
        return weft_fail(WEFT_EINVAL, "the array was imported read-only");
    int error = weft__memory_check(memory);
    if (!error && memory->device != device && memory->device != WEFT__ON_HOST && !any_device)
        return weft_fail(WEFT_EINVAL, "the array is on GPU %d, but the task has selected GPU %d",
                         memory->device, device);
    return error ? error : weft__memory_claim(memory);
}

int weft__work_claim(const weft__work *work, const weft__stream *stream) {
    for (size_t i = 0; i < work->count; i++) {
        int error =
            claim(&work->accesses[i], stream->context->device->info.device, work->any_device);
        if (!error) continue;
        weft__work_drop(&(weft__work){work->accesses, i});
        return error;
    }
    return 0;
}

void weft__work_drop(const weft__work *work) {
    for (size_t i = 0; i < work->count; i++) {
        weft_gpu_array *array = work->accesses[i].array;
        weft__memory_drop(array->memory);
        weft_gc_keep_alive(array);
    }
}

typedef struct submission {
    weft__stream *stream;
    const weft__work *work;
} submission;

/* The ticket is spent even on failure, since some of the arrays may have noted it. */
static int issue_in_order(void *arg) {
    weft__stream *stream = ((submission *)arg)->stream;
    const weft__work *work = ((submission *)arg)->work;
    int error = weft__stream_refuse_captured(stream);
    for (size_t i = 0; i < work->count && !error; i++)
        error = weft__memory_use(work->accesses[i].array->memory, work->accesses[i].span, stream);
    if (!error && work->issue)
        error = weft__tracing() && work->name ? weft__timing_issue(work, stream)
                                              : work->issue(stream->handle, work->arg);
    stream->issued++;
    return error;
}

int weft__work_submit(const weft__work *work, weft__stream *stream) {
    int error = work->claimed ? 0 : weft__work_claim(work, stream);
    if (error) return error;
    error = (work->blocks ? weft__context_run_blocking : weft__context_run)(
        stream->context, issue_in_order, &(submission){stream, work});
    if (!work->claimed) weft__work_drop(work);
    return error;
}
