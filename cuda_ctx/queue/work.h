/* The one path by which all work reaches a stream, or a graph. Its functions may wait. */
#pragma once
#include "cuda_ctx/memory/access.h"

typedef struct weft__work {
    const weft__access *accesses;
    size_t count;
    int (*issue)(weft__cu_stream stream, void *arg); /* calls the driver; NULL only orders */
    void *arg;
    const char *name; /* in a trace; NULL if it is not worth showing */
    bool blocks;      /* issue may block its thread */
    bool any_device;  /* its arrays need not be on the stream's */
    bool claimed;     /* the caller has claimed its arrays, so they may since have been freed */
} weft__work;

/* Checks that the stream may do this to the work's arrays, and claims all of them or none. */
int weft__work_claim(const weft__work *work, const weft__stream *stream);
void weft__work_drop(const weft__work *work);

/* Queues work after whatever it conflicts with. */
int weft__work_submit(const weft__work *work, weft__stream *stream);
