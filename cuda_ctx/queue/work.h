/* Work: anything that is queued on a stream or added to a graph, together with the arrays that it
 * accesses. Launches, copies, fills and products all take this path. The functions may wait. */
#pragma once
#include "cuda_ctx/memory/access.h"
#include "sched/task_state.h"

typedef struct weft__work {
    const weft__access *accesses;
    size_t count;
    /* Makes the driver call. If NULL, the stream is only ordered after conflicting work. */
    int (*issue)(weft__cu_stream stream, void *arg);
    void *arg;
    const char *name; /* for a trace, or NULL to leave the work out of it */
    bool blocks;      /* `issue` may block its thread */
    bool any_device;  /* the arrays need not be on the stream's device */
    /* The caller has already retained the arrays, so the work is valid even if the host has freed
     * them since. */
    bool is_retained;
} weft__work;

/* Checks that the work may access its arrays from this stream, and takes a reference to the memory
 * of all of them or of none. */
int weft__work_retain(const weft__work *work, const weft__stream *stream);
void weft__work_release(const weft__work *work);

/* Queues the work on the stream, ordered after all earlier work that conflicts with it. */
int weft__work_submit(const weft__work *work, weft__stream *stream);

/* ---- Recording a graph. ---- */

/* A graph that is being recorded by stream capture. The task that called weft_gpu_graph_new owns
 * it. Thieves of the loops and forks that the owner begins meanwhile add their work to it too. It
 * is a collected object, so that it keeps its arrays alive, and so that a thief can still point to
 * it after the recording has ended. */
typedef struct weft__recording {
    weft__link link; /* in the list of recordings that have not ended */
    const weft_task *owner;
    uint8_t number; /* never 0; thieves inherit it through weft__recording_number */
    weft__context *context;
    weft__cu_stream stream; /* the stream that is being captured */

    weft_mutex mutex; /* guards the fields below, and Weft's driver calls on `stream` */
    atomic_bool ended;
    weft__access *accesses; /* all that the graph accesses; a collected vector */
    size_t count, capacity;
    weft_gpu_array *workspace; /* cuBLAS workspace for Weft's own products */
} weft__recording;

/* The owner calls these, between the start and the end of the driver's capture. They may wait. */
void weft__recording_begin(weft__recording *recording, weft_task *self);
void weft__recording_end(weft__recording *recording, weft_task *self);

/* For a thief whose weft__recording_number is not 0: that recording, or NULL if it has ended. */
weft__recording *weft__recording_inherited(weft_task *thief);

/* Adds work to the graph. The stream is the calling task's own. May wait and collect. */
int weft__recording_add(weft__recording *recording, const weft__work *work,
                        const weft__stream *stream);

/* The number of the recording that the task or its owner has open, or 0. */
static inline uint8_t *weft__recording_number(weft_task *task) {
    return weft__inherited(task, WEFT__INHERITED_BY_THIEVES);
}
