/* A graph that is being recorded. The task that records it owns it. The thieves of the loops and
 * forks that begin meanwhile add their work to it too. */
#pragma once
#include "cuda_ctx/queue/work.h"
#include "sched/task_state.h"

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
