/* The pool of streams, ordering between them, and waiting for one. */
#include "cuda_ctx/stream.h"
#include "atomics/cpu.h"
#include "base/checked.h"
#include "base/memory.h"
#include "cuda_ctx/device.h"
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>
#include <weft/task.h>

/* Making streams and pinning memory stalls every thread that is in the driver, so they are made in
 * batches, the first as the device opens. Only that one has staging, which bounds pinned memory. */
enum { BATCH_SIZE = 128, WORD_SPACING = 64 };

/* A host callback costs tens of microseconds and holds up the GPU's queue, so a wait polls first.
 * After a fault no callback runs, so a parked task also asks the driver at intervals. */
enum { POLL_NANOSECONDS = 1000 * 1000, FAULT_CHECK_NANOSECONDS = 20 * 1000 * 1000 };

typedef struct batch {
    struct batch *next;
    void *pinned;
    size_t count;
    weft__stream streams[BATCH_SIZE];
} batch;

static batch *_Atomic batches; /* only grows while the device is open */
static weft_mutex growing;
static weft__lock idle_lock;
static weft__list idle;  /* taken from the end, where those with a warm cuBLAS handle are */
static weft__list spare; /* idle too, but without staging */

/* ---- The pool. ---- */

static void destroy_batch(batch *made) {
    for (weft__stream *stream = made->streams; stream < made->streams + made->count; stream++) {
        if (stream->workspace) weft__cu.cuMemFreeAsync(stream->workspace, stream->handle);
        weft__cu.cuStreamSynchronize(stream->handle);
        if (stream->blas) weft__cu.cublasDestroy_v2(stream->blas);
        if (stream->recorder) weft__cu.cuStreamDestroy(stream->recorder);
        if (stream->event) weft__cu.cuEventDestroy(stream->event);
        weft__cu.cuStreamDestroy(stream->handle);
    }
    if (made->pinned) weft__cu.cuMemFreeHost(made->pinned);
    weft__free(made);
}

static weft__cu_result fill_batch(batch *made, size_t staging_size) {
    size_t spacing = WORD_SPACING + staging_size;
    weft__cu_result result =
        weft__cu.cuMemHostAlloc(&made->pinned, BATCH_SIZE * spacing, WEFT__CU_HOST_MAPPED);
    while (!result && made->count < BATCH_SIZE) {
        weft__stream *stream = &made->streams[made->count];
        char *pinned = (char *)made->pinned + made->count * spacing;
        stream->finished = (void *)pinned;
        *stream->finished = 0;
        stream->staging = staging_size ? pinned + WORD_SPACING : NULL;
        result = weft__cu.cuStreamCreate(&stream->handle, WEFT__CU_STREAM_NON_BLOCKING);
        if (result) break;
        made->count++;
        result = weft__cu.cuEventCreate(&stream->event, WEFT__CU_EVENT_UNTIMED);
    }
    return result;
}

static void shelve(weft__stream *stream) {
    weft__list_append(stream->staging ? &idle : &spare, &stream->link);
}

static int add_batch(void *unused) {
    (void)unused;
    batch *made = weft__alloc(sizeof *made);
    if (!made) return WEFT_ENOMEM;
    weft__cu_result result = fill_batch(made, batches ? 0 : WEFT__STAGING_SIZE);
    if (result) {
        destroy_batch(made);
        return weft__cu_check(result, "making streams");
    }
    made->next = batches;
    batches = made;
    weft__gpu_counts.streams += BATCH_SIZE;
    weft__lock_acquire(&idle_lock);
    for (size_t i = BATCH_SIZE; i-- > 0;) shelve(&made->streams[i]);
    weft__lock_release(&idle_lock);
    return 0;
}

int weft__streams_open(void) { return add_batch(NULL); }

void weft__streams_drain(void) {
    for (batch *each = batches; each; each = each->next)
        for (size_t i = 0; i < each->count; i++)
            weft__cu.cuStreamSynchronize(each->streams[i].handle);
}

void weft__streams_close(void) {
    weft__lock_acquire(&idle_lock);
    idle = spare = (weft__list){0};
    weft__lock_release(&idle_lock);
    for (batch *each; (each = batches);) {
        batches = each->next;
        destroy_batch(each);
    }
    weft__gpu_counts.streams = 0;
}

weft__stream *weft__stream_take_idle(void) {
    weft__lock_acquire(&idle_lock);
    weft__list *list = idle.last ? &idle : &spare;
    weft__link *link = list->last;
    if (link) weft__list_remove(list, link);
    weft__lock_release(&idle_lock);
    return link ? weft__container(link, weft__stream, link) : NULL;
}

int weft__stream_take(weft__stream **stream) {
    if ((*stream = weft__stream_take_idle())) return 0;
    int error = 0;
    weft_mutex_lock(&growing);
    while (!error && !(*stream = weft__stream_take_idle()))
        error = weft__device_run_blocking(add_batch, NULL);
    weft_mutex_unlock(&growing);
    return error;
}

/* A shutdown ends the generation before it takes the lock to empty the pool. */
void weft__stream_give_back(weft__stream *stream, uint64_t generation) {
    weft__lock_acquire(&idle_lock);
    if (generation == weft__device.generation) shelve(stream);
    weft__lock_release(&idle_lock);
}

/* ---- Ordering. ---- */

/* Events are recorded only when another stream needs one, so unshared work pays for none. */
int weft__stream_follow(weft__stream *stream, weft__point point) {
    weft__stream *other = point.stream;
    if (other == stream || weft__point_reached(point)) return 0;
    weft__point *known = &stream->follows[(uintptr_t)other / sizeof *other % WEFT__STREAM_MEMORY];
    if (known->stream == other && known->ticket >= point.ticket) return 0;

    weft__cu_result result = 0;
    weft__lock_acquire(&other->event_lock);
    if (other->event_ticket < point.ticket) {
        uint64_t issued = other->issued;
        weft__chaos();
        result = weft__cu.cuEventRecord(other->event, other->handle);
        if (!result) other->event_ticket = issued;
    }
    if (!result) result = weft__cu.cuStreamWaitEvent(stream->handle, other->event, 0);
    if (!result) *known = (weft__point){other, other->event_ticket};
    weft__lock_release(&other->event_lock);
    return weft__cu_check(result, "ordering work on the GPU");
}

/* ---- Waiting. The GPU writes a ticket to host memory, so polling takes no lock of the driver's.
 */

static int check_wait(weft__cu_result result) {
    return weft__cu_check(result == WEFT__CU_NOT_READY ? 0 : result, "waiting for the GPU");
}

static int queue_mark(void *arg) {
    weft__stream *stream = arg;
    return check_wait(weft__cu.cuStreamWriteValue64(stream->handle, (uintptr_t)stream->finished,
                                                    stream->issued, 0));
}

/* On a thread of the driver's. */
static void wake(void *arg) {
    weft__stream *stream = arg;
    stream->wakeups++;
    weft_unpark((const uint32_t *)&stream->wakeups, 1);
}

static int queue_wake(void *arg) {
    weft__stream *stream = arg;
    return check_wait(weft__cu.cuLaunchHostFunc(stream->handle, wake, stream));
}

static int check_fault(void *arg) {
    weft__stream *stream = arg;
    return check_wait(weft__cu.cuStreamQuery(stream->handle));
}

static bool poll_for(weft__point point) {
    for (uint64_t end = weft_now() + POLL_NANOSECONDS; !weft__point_reached(point);) {
        if (weft_now() > end) return false;
        weft_yield();
        weft__cpu_relax();
    }
    return true;
}

static int park_for(weft__point point) {
    weft__stream *stream = point.stream;
    int error = weft__device_run(queue_wake, stream);
    while (!error) {
        uint32_t wakeups = stream->wakeups;
        if (weft__point_reached(point)) break;
        weft__chaos();
        error = weft_park_until((const uint32_t *)&stream->wakeups, wakeups,
                                weft_now() + FAULT_CHECK_NANOSECONDS);
        if (error == WEFT_ETIMEDOUT) error = weft__device_run(check_fault, stream);
    }
    return error;
}

/* Queued work cannot be called back, and may be using the caller's memory. */
static int park_firmly(weft__point point) {
    int error = weft_cancel_hold();
    if (error) return error;
    error = park_for(point);
    weft_cancel_release();
    return error;
}

int weft__stream_wait(weft__stream *stream) {
    weft__point point = {stream, stream->issued};
    int error = weft__point_reached(point) ? 0 : weft__device_run(queue_mark, stream);
    if (!error && !poll_for(point)) error = park_firmly(point);
    if (!error) stream->staged = 0;
    return error;
}
