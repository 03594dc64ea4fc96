/* Waiting for a stream without blocking the thread.
 *
 * The waiter queues a write of the stream's last ticket to `finished`, which is in pinned memory.
 * It then polls that word, which takes no lock in the driver, and yields to other tasks in between.
 * After a millisecond it queues a host function that wakes it, and suspends. */
#include "atomics/cpu.h"
#include "base/runtime/check.h"
#include "cuda_ctx/stream/stream.h"
#include "cuda_ctx/stream/timing.h"
#include "sched/mutator.h"
#include <weft/runtime.h>
#include <weft/task.h>

/* A wait polls first because a host function costs tens of microseconds and delays the work behind
 * it. After a kernel faults no host function runs, so a suspended task also queries the stream at
 * intervals. */
enum { POLL_NANOSECONDS = 1000 * 1000, FAULT_CHECK_NANOSECONDS = 20 * 1000 * 1000 };

static const char WHAT[] = "the GPU";

static int check_wait(weft__cu_result result) {
    return weft__cu_check(result == WEFT__CU_NOT_READY ? 0 : result, "waiting for the GPU");
}

static int queue_ticket_write(void *arg) {
    weft__stream *stream = arg;
    int error = weft__stream_refuse_captured(stream);
    if (error) return error;
    return check_wait(weft__cu.cuStreamWriteValue64(stream->handle, (uintptr_t)stream->finished,
                                                    stream->issued, 0));
}

/* Runs on a driver thread, perhaps after the task has stopped waiting. A spurious wake is
 * harmless. */
static void wake(void *task) { weft__wake(task); }

static int queue_wake(void *arg) {
    weft__stream *stream = arg;
    return check_wait(weft__cu.cuLaunchHostFunc(stream->handle, wake, stream->waiter));
}

static int check_fault(void *arg) {
    weft__stream *stream = arg;
    return check_wait(weft__cu.cuStreamQuery(stream->handle));
}

/* A fault ends only the work of its own context. Work in another context that was ordered after it
 * then waits for ever, or runs on data that was never written. So a wait also checks every context
 * that has dependents. */
static int check_other_contexts(const weft__context *own) {
    int error = 0;
    for (weft__context *each = weft__contexts; each && !error; each = each->next)
        if (each != own && each->has_dependents)
            error = weft__context_run(each, check_fault, each->service_stream);
    return error;
}

/* In a trace, the wait is spent on reading the stream's timing events. */
static bool poll_for(weft__point point) {
    weft_task *self = weft__task_self();
    weft__jobs_set_polling(self, true);
    while (weft__tracing() && !weft__point_reached(point) && weft__timing_read_one(point.stream))
        weft_yield();
    uint64_t end = weft_now() + POLL_NANOSECONDS;
    while (!weft__point_reached(point) && weft_now() <= end) {
        weft_yield();
        weft__cpu_relax();
    }
    weft__jobs_set_polling(self, false);
    return weft__point_reached(point);
}

/* Ignores cancellation, because queued work cannot be withdrawn and may be using the caller's
 * memory. It calls weft__suspend directly, so that the timeouts set no error message, which would
 * allocate. */
static int sleep_for(weft__point point) {
    weft__stream *stream = point.stream;
    weft_task *self = stream->waiter = weft_self();
    int error = weft__context_run(stream->context, queue_wake, stream);
    weft__shield_change(self, 1);
    uint64_t deadline = weft_now() + FAULT_CHECK_NANOSECONDS;
    while (!error && !weft__point_reached(point)) {
        weft__chaos();
        if (weft__suspend(self, WHAT, NULL, deadline) == 0) continue;
        error = weft__context_run(stream->context, check_fault, stream);
        if (!error) error = check_other_contexts(stream->context);
        deadline = weft_now() + FAULT_CHECK_NANOSECONDS;
    }
    weft__shield_change(self, -1);
    return error;
}

static int await(weft__point point) { return poll_for(point) ? 0 : sleep_for(point); }

static int await_traced(weft__point point) {
    if (weft__point_reached(point)) return 0;
    weft_task *self = weft_self();
    weft__timeline_poll_begin(self, WHAT);
    int error = await(point);
    weft__timeline_poll_end(self);
    return error;
}

/* The driver prints the output of kernels when the CPU synchronizes with any stream of their
 * context. That costs as much as a launch, so waits flush only contexts that may print. */
static int synchronize_empty_stream(void *context) {
    weft__cu.cuStreamSynchronize(((weft__context *)context)->empty_stream);
    return 0;
}

void weft__context_flush_output(weft__context *context) {
    weft__context_run_blocking(context, synchronize_empty_stream, context);
}

/* Flushes all contexts, since the awaited work may have depended on work in another context. */
static void flush_all_output(void) {
    for (weft__context *each = weft__contexts; each; each = each->next)
        if (each->prints) weft__context_flush_output(each);
}

int weft__stream_wait(weft__stream *stream) {
    weft__point point = {stream, stream->issued};
    int error = weft__point_reached(point)
                    ? 0
                    : weft__context_run(stream->context, queue_ticket_write, stream);
    if (!error) error = weft__tracing() ? await_traced(point) : await(point);
    weft__check(error || weft__point_reached(point));
    if (!error) stream->staged = 0;
    flush_all_output(); /* also after a fault: a failed assert prints its reason */
    return error ? error : check_other_contexts(stream->context);
}
