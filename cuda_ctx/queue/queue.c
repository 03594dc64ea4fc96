/* Giving each task its streams.
 *
 * A task takes a stream on a device at its first call there, and keeps it until the task ends. So a
 * task's work runs in order, whichever threads the task runs on. Work may still be running when its
 * task ends: the arrays list it, so later users of those arrays wait for it. A thief's work must
 * also look like its owner's, so a join callback orders the owner's stream after the thief's. */
#include "cuda_ctx/queue/queue.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "cuda_ctx/memory/pool.h"
#include "cuda_ctx/queue/device.h"
#include "cuda_ctx/queue/init.h"
#include "sched/mutator.h"
#include "sched/task_state.h"
#include <string.h>
#include <weft/error.h>

static weft__stream *stream_at(weft__link *link) {
    return weft__container(link, weft__stream, link);
}

static int device_of(const weft__stream *stream) { return stream->context->device->info.device; }

/* ---- Streams. ---- */

static int find_stream(weft__stream **found, weft__gpu_queue *queue, int device) {
    for (weft__link *link = queue->streams.first; link; link = link->next)
        if (device_of(*found = stream_at(link)) == device) return 0;
    weft__context *context;
    int error = weft__device_context_for(&context, device, queue->task);
    if (!error) error = weft__stream_take(found, context);
    if (!error) weft__list_append(&queue->streams, &(*found)->link);
    return error;
}

/* What prevents queue->stream from changing, as words for an error message, or NULL. */
static const char *blocker_of(const weft__gpu_queue *queue) {
    if (queue->recording) return "is recording a graph";
    if (weft__gpu_queue_has_acquired(queue)) return "has acquired arrays";
    return queue->stream && weft__stream_has_adopted(queue->stream) ? "has adopted a stream" : NULL;
}

int weft__gpu_queue_refuse_change(const weft__gpu_queue *queue) {
    const char *blocker = blocker_of(queue);
    return blocker ? weft_fail(WEFT_EINVAL, "not while the task %s", blocker) : 0;
}

/* One more than the device that the task has selected, or 0 for the default. */
static uint8_t *chosen_device(weft_task *task) {
    return weft__inherited(task, WEFT__INHERITED_BY_ALL);
}

static int use_choice(weft__gpu_queue *queue, int choice) {
    int device = choice ? choice - 1 : weft__device_default();
    if (queue->stream && (device_of(queue->stream) == device || blocker_of(queue))) return 0;
    weft__stream *stream;
    int error = find_stream(&stream, queue, device);
    if (!error) queue->stream = stream;
    return error;
}

typedef struct dependency {
    weft__stream *stream;
    weft__point point;
} dependency;

static int issue_dependency(void *arg) {
    const dependency *self = arg;
    int error = weft__stream_order_after(self->stream, self->point);
    self->stream->issued++;
    return error;
}

/* Orders the stream after the point, and takes a ticket, so that waiting for the stream also waits
 * for the point. */
static int add_dependency(weft__stream *stream, weft__point point) {
    return weft__context_run(stream->context, issue_dependency, &(dependency){stream, point});
}

/* A workspace that has been lent to the host stays, since a graph of the host's may use it. */
static void free_workspace(weft__stream *stream) {
    if (stream->workspace && !stream->lent_blas) weft__pool_free_workspace(stream);
}

int weft__gpu_queue_move_to_primary(weft__gpu_queue *queue) {
    weft__stream *old = queue->stream, *stream;
    weft__context *primary = old->context->device->primary;
    if (old->context == primary) return 0;
    int error = weft__stream_take(&stream, primary);
    if (error) return error;
    error = add_dependency(stream, (weft__point){old, old->issued});
    free_workspace(old);
    weft__list done = {0};
    weft__list_remove(&queue->streams, &old->link);
    weft__list_append(&done, &old->link);
    weft__streams_give_back(&done, queue->generation);
    weft__list_append(&queue->streams, &stream->link);
    queue->stream = stream;
    return error;
}

/* ---- The end of a task. ---- */

typedef struct unfinished_work {
    weft__join_callback callback;
    uint64_t generation;
    weft__point point;
} unfinished_work;

static int drain(void *stream) {
    weft__streams_drain(((weft__stream *)stream)->context->device);
    return 0;
}

/* The join callback, which runs on the thief's owner. A join cannot fail, so if the owner's stream
 * cannot be ordered after the work, this waits for the device instead. */
static void order_at_join(weft__join_callback *callback) {
    unfinished_work work = *(unfinished_work *)callback;
    weft__free(callback);
    if (work.generation != weft__gpu_generation || weft__point_reached(work.point)) return;
    weft__stream *other = work.point.stream, *stream;
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    if (queue) error = find_stream(&stream, queue, device_of(other));
    if (queue && !error) error = add_dependency(stream, work.point);
    if (weft__gpu_queue_leave(queue, NULL, error))
        weft__context_run_blocking(other->context, drain, other);
}

static void pass_to_owner(const weft__gpu_queue *queue, weft__stream *stream) {
    weft__point point = {stream, stream->issued};
    if (weft__point_reached(point)) return;
    unfinished_work *work = weft__alloc_no_error(sizeof *work);
    if (!work) {
        weft__stream_wait(stream);
        return;
    }
    *work = (unfinished_work){{order_at_join}, queue->generation, point};
    weft__job_call_at_join(queue->task, &work->callback);
}

/* A shutdown frees those that are left. */
static void free_workspaces(const weft__gpu_queue *queue) {
    if (!weft__generation_retain(queue->generation)) return;
    for (weft__link *link = queue->streams.first; link; link = link->next)
        free_workspace(stream_at(link));
    weft__generation_release();
}

/* The queue's destructor. No shutdown can happen while a thief runs, so a thief needs no reference
 * to the generation, which can have ended only by fork(). */
static void end_queue(void *value) {
    weft__gpu_queue *queue = value;
    if (weft__task_is_thief(queue->task) && queue->generation == weft__gpu_generation)
        for (weft__link *link = queue->streams.first; link; link = link->next)
            pass_to_owner(queue, stream_at(link));
    if (queue->has_workspace) free_workspaces(queue);
    weft__streams_give_back(&queue->streams, queue->generation);
    weft__free(queue);
}

/* ---- Entering and leaving. ---- */

/* At its first GPU call a thief enters its owner's recording, with a stream in the context where
 * the graph is captured. The task-local `root` keeps the recording alive. */
static int enter_recording(weft__gpu_queue *queue) {
    static const weft_local root;
    weft__recording *recording = weft__recording_inherited(queue->task);
    if (!recording) return 0;
    weft__stream *stream;
    int error = weft_local_set(&root, recording);
    if (error || (error = weft__stream_take(&stream, recording->context))) return error;
    weft__list_append(&queue->streams, &stream->link);
    queue->stream = stream;
    queue->recording = recording;
    return 0;
}

/* Enters the inherited recording, or leaves it if it has ended. A fork that outlasts the recording
 * queues its later work normally, as it would if its owner had run it at the join. */
static int update_recording(weft__gpu_queue *queue) {
    int error = queue->recording ? 0 : enter_recording(queue);
    if (error ||
        (queue->recording && (!queue->recording->ended || weft__gpu_queue_has_acquired(queue))))
        return error;
    queue->recording = NULL;
    queue->lent_workspace = NULL;
    *weft__recording_number(queue->task) = 0;
    return 0;
}

static int find_queue(weft__gpu_queue **found, weft_task *self) {
    static const weft_local key = {end_queue};
    weft__gpu_queue *queue = weft_local_get(&key);
    if (!queue) {
        queue = weft__alloc(sizeof *queue);
        int error = queue ? weft_local_set(&key, queue) : WEFT_ENOMEM;
        if (error) {
            weft__free(queue);
            return error;
        }
    }
    if (queue->generation != weft__gpu_generation)
        *queue = (weft__gpu_queue){self, weft__gpu_generation};
    int error = weft__unlikely(*weft__recording_number(self)) ? update_recording(queue) : 0;
    if (!error) *found = queue;
    return error;
}

weft__gpu_queue *weft__gpu_queue_enter_no_stream(int *error) {
    weft_task *self = weft__enter(error);
    if (!self) return NULL;
    weft__gpu_queue *queue = NULL;
    *error = weft__gpu_start();
    if (!*error) {
        *error = find_queue(&queue, self);
        if (!queue) weft__generation_release();
    }
    if (!queue) weft__leave(self);
    return queue;
}

weft__gpu_queue *weft__gpu_queue_enter(int *error) {
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(error);
    if (!queue || !(*error = use_choice(queue, *chosen_device(queue->task)))) return queue;
    weft__gpu_queue_leave(queue, NULL, *error);
    return NULL;
}

/* A task with no name is given by its address, as in weft_dump_tasks. */
static void prefix_error(const char *call, int error) {
    const weft_task *task = weft__task_self();
    if (task) task = weft__task_origin(task);
    if (task && *weft__task_name(task))
        weft_fail(error, "%s in task \"%s\": %s", call, weft__task_name(task), weft_last_error());
    else
        weft_fail(error, "%s in task %p: %s", call, (const void *)task, weft_last_error());
}

/* WEFT_ENOGPU gets no prefix, because it has nothing to do with the call or the task. */
int weft__gpu_queue_leave(weft__gpu_queue *queue, const char *call, int error) {
    if (error && error != WEFT_ENOGPU && call) prefix_error(call, error);
    if (!queue) return error;
    weft__generation_release();
    weft__leave(queue->task);
    return error;
}

/* ---- Work. ---- */

int weft__gpu_queue_refuse_recording(const weft__gpu_queue *queue, const char *what) {
    return queue->recording ? weft_fail(WEFT_EINVAL, "%s cannot be part of a graph", what) : 0;
}

int weft__gpu_queue_submit(weft__gpu_queue *queue, const weft__work *work) {
    return queue->recording ? weft__recording_add(queue->recording, work, queue->stream)
                            : weft__work_submit(work, queue->stream);
}

int weft__gpu_queue_await(weft__gpu_queue *queue, const weft__access *access) {
    int error = weft__gpu_queue_refuse_recording(queue, "a wait");
    if (!error) error = weft__work_submit(&(weft__work){access, 1}, queue->stream);
    return error ? error : weft__stream_wait(queue->stream);
}

/* ---- The public functions that need no more than a queue. ---- */

bool weft_gpu_available(void) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    return weft__gpu_queue_leave(queue, NULL, queue ? 0 : error) == 0;
}

int weft_gpu_count(int *count) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    if (count)
        *count = queue ? weft__device_count : 0;
    else
        error = weft_fail(WEFT_EINVAL, "it needs a place for the count");
    return weft__gpu_queue_leave(queue, __func__, error);
}

static int select_device(weft__gpu_queue *queue, int device) {
    if (device < WEFT_GPU_DEFAULT) return weft_fail(WEFT_EINVAL, "%d is not a device", device);
    weft__context *primary;
    int error = weft__gpu_queue_refuse_change(queue);
    if (!error && device != WEFT_GPU_DEFAULT) error = weft__device_open(&primary, device);
    if (!error) error = use_choice(queue, device + 1);
    if (!error) *chosen_device(queue->task) = (uint8_t)(device + 1);
    return error;
}

int weft_gpu_select(int device) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? select_device(queue, device) : error);
}

static int describe(weft_gpu_info *info, const weft__device *device) {
    int error = weft__options_check(info, "weft_gpu_info");
    if (!error) weft__options_write(info, &device->info, sizeof device->info);
    return error;
}

int weft_gpu_describe(weft_gpu_info *info) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (queue) error = describe(info, queue->stream->context->device);
    return weft__gpu_queue_leave(queue, __func__, error);
}

static int wait_for_streams(weft__gpu_queue *queue) {
    int error = weft__gpu_queue_refuse_recording(queue, "a wait");
    if (!error && blocker_of(queue)) queue->stream->issued++; /* a ticket for the host's own work */
    for (weft__link *link = queue->streams.first; link && !error; link = link->next)
        error = weft__stream_wait(stream_at(link));
    if (!error && queue->host_has_queued) {
        /* The host's own kernels may have printed too. */
        weft__context_flush_output(queue->stream->context);
        queue->host_has_queued = queue->stream->lent;
    }
    return error;
}

int weft_gpu_sync(void) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    return weft__gpu_queue_leave(queue, __func__, queue ? wait_for_streams(queue) : error);
}
