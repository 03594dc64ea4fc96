/* The one path by which all work reaches a stream, or a graph. Its functions may wait. */
#pragma once
#include "cuda_ctx/memory/access.h"
#include "sched/task_state.h"

typedef struct weft__work {
    const weft__access *accesses;
    size_t count;
    int (*issue)(weft__cu_stream stream, void *arg); /* calls the driver; NULL only orders */
    void *arg;
    const char *name; /* in a trace; NULL if it is not worth showing */
    bool blocks;      /* issue may block its thread */
    bool any_device;  /* its arrays need not be on the stream's */
    bool is_retained; /* the caller has claimed its arrays, so they may since have been freed */
} weft__work;

/* Checks that the stream may do this to the work's arrays, and claims all of them or none. */
int weft__work_retain(const weft__work *work, const weft__stream *stream);
void weft__work_release(const weft__work *work);

/* Queues work after whatever it conflicts with. */
int weft__work_submit(const weft__work *work, weft__stream *stream);

/* ---- Recording a graph. ---- */

/* Collected, so a thief may outlast the recording, and so it keeps its arrays alive. */
typedef struct weft__recording {
    weft__link link; /* among those that have not ended */
    const weft_task *owner;
    uint8_t number; /* never 0; the owner's gpu_recording, which its thieves inherit */
    weft__context *context;
    weft__cu_stream stream; /* where the driver captures */

    weft_mutex mutex; /* over the rest, and over Weft's calls on the stream */
    atomic_bool ended;
    weft__access *accesses; /* collected */
    size_t count, capacity;
    weft_gpu_array *workspace; /* for Weft's own products */
} weft__recording;

/* The owner calls these, between the start and the end of the driver's capture. They may wait. */
void weft__recording_begin(weft__recording *recording, weft_task *self);
void weft__recording_end(weft__recording *recording, weft_task *self);

/* For a thief whose gpu_recording is set: that recording, or NULL if it has ended. */
weft__recording *weft__recording_inherited(weft_task *thief);

/* Adds work to the graph. The stream is the calling task's own. May wait and collect. */
int weft__recording_add(weft__recording *recording, const weft__work *work,
                        const weft__stream *stream);

/* The number of the recording that the task or its owner has open, or 0. */
static inline uint8_t *weft__recording_number(weft_task *task) {
    return weft__inherited(task, WEFT__INHERITED_BY_THIEVES);
}
